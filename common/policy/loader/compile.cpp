#include "common/policy/loader/compile.hpp"

#include "common/policy/loader/loader.hpp"

namespace postern {

Compiled compile(const Compilation& job) {
  Compiled compiled{.parameters = job.given};
  if (job.is_outline || !job.inherited.empty()) {
    const PolicySummary summary = summarize_policy(job.text, job.source, {});
    compiled.policy = {.name = summary.name, .credentials = summary.credentials};
    for (const ParameterSummary& parameter : summary.parameters) {
      compiled.declared.push_back(parameter.name);
      if (const auto value = job.inherited.find(parameter.name); value != job.inherited.end())
        compiled.parameters.insert(*value);
    }
  }
  if (!job.is_outline) compiled.policy = load_policy(job.text, job.source, compiled.parameters);
  return compiled;
}

}  // namespace postern
