#include "evidence/run_anchor.hpp"

#include "common/base64.hpp"
#include "common/json_codec.hpp"
#include "common/text_encoding.hpp"

namespace postern {

RunAnchor read_run_anchor(const std::string& file, const std::vector<EvidenceKey>& keys) {
  const std::string text = decode_text(read_file(file));
  try {
    const boost::json::value envelope = parse_json(text);
    const std::string statement = from_base64(envelope.at("payload").as_string()).value();
    const boost::json::value chain = parse_json(statement).at("predicate").at("chain");
    RunAnchor anchor{.file = file,
                     .chain = std::string(chain.at("id").as_string()),
                     .seq = chain.at("seq").to_number<std::uint64_t>(),
                     .head = std::string(chain.at("head").as_string())};
    for (const boost::json::value& signature : envelope.at("signatures").as_array()) {
      for (const EvidenceKey& key : keys) {
        if (key.verify(envelope.at("payloadType").as_string(), statement, signature.at("sig").as_string()))
          anchor.is_signed = true;
      }
    }
    return anchor;
  } catch (const std::exception&) {
    throw Error("{} is not a run record of postern's", file);
  }
}

}  // namespace postern
