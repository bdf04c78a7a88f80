#include "workers/worker.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "platform/error.hpp"
#include "platform/output_file.hpp"
#include "support/log.hpp"
#include "support/text.hpp"
#include "workers/npy.hpp"

namespace netgraft {
namespace {

using Json = nlohmann::ordered_json;

/// The scratch folder replaces the current one on Python's path, where a folder named torch would hide the package.
constexpr const char* kStart =
    "import sys; sys.path[0] = sys.argv[1]; import netgraft_workers.serve as serve; serve.main(sys.argv[1])";

/// Frameworks colour their messages, whether or not they go to a terminal.
std::string without_escape_codes(std::string_view text) {
  std::string plain;
  for (size_t start = text.find("\x1b["); start != std::string_view::npos; start = text.find("\x1b[")) {
    plain += text.substr(0, start);
    const size_t last = text.find_first_not_of("0123456789;:?", start + 2);
    text.remove_prefix(last == std::string_view::npos ? text.size() : last + 1);
  }
  plain += text;
  std::ranges::replace_if(plain, [](char letter) { return letter == '\t' || letter == '\r'; }, ' ');
  return std::string(trimmed(plain));
}

std::string end_of(const Path& log) {
  constexpr size_t kMostShown = 1500;
  const Bytes text = FileRange::open(log).read();
  return without_escape_codes(text.view.substr(text.view.size() - std::min(text.view.size(), kMostShown)));
}

}  // namespace

Worker::Worker(std::string_view module, std::string_view framework, Json settings, const Strings& pythons)
    : scratch_(std::filesystem::temp_directory_path()) {
  for (const auto& [name, text] : worker_scripts()) write_file(scratch_.path() / "netgraft_workers" / name, text);
  settings["scratch"] = scratch_.path().string();
  std::string attempts;
  for (const std::string& python : pythons.empty() ? Strings{"python3"} : pythons) {
    try {
      python_ = std::make_unique<ChildProcess>(Strings{python, "-B", "-c", kStart, scratch_.path().string()},
                                               scratch_.path() / "log");
    } catch (const Error& error) {
      attempts += fmt::format("{}; ", error.what());
      continue;
    }
    const Json answer = ask({{"worker", module}, {"settings", settings}});
    if (answer.contains("version")) {
      version_ = answer["version"].get<std::string>();
      obstacle_ = answer["obstacle"].get<std::string>();
      return;
    }
    attempts += fmt::format("{} says: {}; ", python, answer.at("missing").get<std::string>());
  }
  throw MissingFramework(
      fmt::format("{} is missing: {}name a Python that has it with --python PATH", framework, attempts));
}

Json Worker::request(std::string_view method, const Json& data) {
  return ask({{"method", method}, {"data", data}}).at("data");
}

Json Worker::ask(const Json& request) {
  std::string line;
  try {
    line = python_->ask(request.dump(-1, ' ', false, Json::error_handler_t::replace));
  } catch (const Error& error) {
    fail("{}. It last wrote:\n{}", error.what(), end_of(scratch_.path() / "log"));
  }
  Json answer = Json::parse(line, nullptr, false);
  require(answer.is_object(), "the program is not Python, or writes as it starts: {}", line.substr(0, 200));
  if (!answer.contains("error")) return answer;
  log::verbose("{}", end_of(scratch_.path() / "log"));
  fail("{}", without_escape_codes(answer["error"].get<std::string>()));
}

NamedTensors Worker::call(std::string_view method, const NamedTensors& inputs, const Strings& names) {
  Json files = Json::array();
  for (const auto& [name, tensor] : inputs) {
    const Path file = scratch_.path() / fmt::format("input{}.npy", files.size());
    write_file(file, to_npy(tensor));
    files.push_back(Json::array({name, file.string()}));
  }
  const Json answer = ask({{"method", method}, {"inputs", files}, {"names", names}});
  NamedTensors results;
  for (const Json& entry : answer.at("tensors")) {
    const Path file = entry.at(1).get<std::string>();
    results.emplace_back(entry.at(0).get<std::string>(), parse_npy(FileRange::open(file).read().view));
    std::filesystem::remove(file);
  }
  return results;
}

}  // namespace netgraft
