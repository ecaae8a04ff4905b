# shellcheck shell=bash
# Fetches Debian's packages without installing them. Source it after common.sh.

# private_apt FOLDER: fills `apt` with options that keep apt's lists in FOLDER, and fetches the lists. Such lists are
# fresh, need no root, and leave the machine's as they are.
private_apt() {
  apt_folder=$1
  mkdir -p "$apt_folder/lists/partial"
  apt=(-o "Dir::State::Lists=$apt_folder/lists" -o "Dir::Cache=$apt_folder" -o Dir::State::status=/dev/null
    -o Acquire::Languages=none -o "APT::Sandbox::User=$(id -un)")
  apt-get "${apt[@]}" -qq update >&2 || say "some package lists could not be fetched"
  # shellcheck disable=SC2016 # apt fills this in
  mirror=$(apt-get "${apt[@]}" indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
}

# use_suites TYPE SUITE [TYPE SUITE]...: points `apt` at these suites alone, on the mirror that the machine uses.
use_suites() {
  [[ -n $mirror ]] || die "apt has no mirror of Debian's"
  printf "%s ${mirror//%/%%} %s main\n" "$@" >"$apt_folder/sources.list"
  apt+=(-o "Dir::Etc::SourceList=$apt_folder/sources.list" -o Dir::Etc::SourceParts=-)
  apt-get "${apt[@]}" -qq update >&2
}
