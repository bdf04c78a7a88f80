#include "driver/operators.hpp"

#include <nlohmann/json.hpp>

#include "driver/registry.hpp"
#include "inspect/json.hpp"
#include "platform/output_file.hpp"
#include "platform/output_transaction.hpp"

namespace netgraft {
namespace {

Strings operator_names(const OperatorsRequest& request) {
  if (request.frontend.empty() == request.target.empty()) throw UsageError("give either --from or --to");
  if (request.target.empty()) {
    const Frontend& frontend = frontend_named(request.frontend);
    if (frontend.architectures != nullptr) return frontend.architectures();
    if (frontend.operators != nullptr) return frontend.operators().names();
    if (frontend.is_compiled) throw UsageError(fmt::format("a file of {} holds no operators", frontend.title));
    throw UsageError(fmt::format("{} is read as it is, so there is no list", frontend.title));
  }
  const Target& target = target_named(request.target);
  if (target.operators != nullptr) return target.operators();
  throw UsageError(
      fmt::format("there is no list for {}; `inspect --target` tells what it refuses in a model", target.title));
}

}  // namespace

void add_options(OptionTable& table, OperatorsRequest& request) {
  table.option("--from", "FORMAT", "The operators of this format that netgraft reads",
               [&](const std::string& name) { request.frontend = frontend_named(name).name; });
  table.option("--to", "FORMAT", "The ONNX operators that it writes for this one",
               [&](const std::string& name) { request.target = target_named(name).name; });
  table.option("-o,--output", "FILE", "Save the list instead of printing it", store_in(request.output)).role =
      Option::Role::Result;
}

Report list_operators(const OperatorsRequest& request) {
  const Strings names = operator_names(request);
  std::string lines;
  for (const std::string& name : names) lines += name + "\n";
  if (request.output.empty()) return report_of(lines, json_text(names));
  write_file(request.output, lines);
  commit_outputs();
  return report_of("", json_text(names));
}

}  // namespace netgraft
