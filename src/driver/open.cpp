#include "driver/open.hpp"

#include <algorithm>

#include "driver/format_options.hpp"
#include "driver/registry.hpp"
#include "frontend/lowering.hpp"
#include "frontend/mistakes.hpp"
#include "frontend/model_limits.hpp"
#include "platform/error.hpp"
#include "platform/output_transaction.hpp"
#include "support/log.hpp"
#include "support/muted.hpp"
#include "support/progress.hpp"
#include "support/text.hpp"

namespace netgraft {
namespace {

ReadRequest read_request_for(const SourceRequest& request) {
  ReadRequest reading{.path = request.path,
                      .options = request.options,
                      .outputs = request.edits.outputs,
                      .also_named = request.edits.cut_points(),
                      .pythons = request.pythons,
                      .is_for_listing = request.is_for_listing};
  for (const UserTranslator& translator : request.operators.translators) {
    if (translator.reads_slots) reading.slotted_operators.push_back(translator.op);
  }
  for (const TensorSpec& spec : request.edits.input_shapes) {
    if (spec.name.empty()) {
      ++reading.positional_shapes;
    } else {
      reading.shaped.push_back(spec.name);
    }
  }
  return reading;
}

OpenSource read_source(const SourceRequest& request) {
  const Frontend& frontend = frontend_for(request);
  require_applicable(request.options, frontend);
  return {&frontend, frontend.open(read_request_for(request))};
}

bool reads_when_swapped(SourceRequest request, const Path& weights) {
  if (weights.empty()) return false;
  request.options.add("--weights", request.path);
  request.path = weights;
  const log::Muted muted;
  try {
    read_source(request);
  } catch (const Error&) {
    return false;
  }
  return true;
}

}  // namespace

const Frontend& frontend_for(const SourceRequest& request) {
  if (!request.format.empty()) return frontend_named(request.format);
  const Peeking peeking;
  std::string_view obstacle;
  for (const Frontend* frontend : frontends()) {
    const Recognition answer = frontend->probe(request.path);
    if (answer.is_mine) return *frontend;
    if (obstacle.empty()) obstacle = answer.obstacle;
  }
  fail("{}", obstacle.empty() ? what_else(request.path) : obstacle);
}

OpenSource open_source(const SourceRequest& request) {
  const Progress progress("Reading");
  OpenSource opened;
  try {
    opened = read_source(request);
  } catch (const Error& error) {
    const Path weights = read_request_for(request).weights();
    require(!reads_when_swapped(request, weights),
            "the model and its weights are swapped: this file goes with --weights, and {} is the model",
            weights.string());
    const auto cause = stand_in_among(request.path, weights);
    if (!cause || *cause == error.what()) throw;
    fail("{}\n  Reading ended with: {}", *cause, error.what());
  }
  if (const Strings& parts = opened->request().findings->parts; !parts.empty() && !request.takes_parts) {
    require(request.is_for_listing, "it has the parts {}; choose one with --signature", quoted_list(parts));
    log::info("This is its part {}; --signature chooses among {}", parts[0], quoted_list(parts));
  }
  // Only now are all the model's files known, and no work has been done yet.
  check_outputs();
  require_within_limits(opened->interface());
  return opened;
}

OpenSource source_of(Model model) { return {&native_frontend(), native_frontend().adopt(std::move(model))}; }

void naming_model(const Path& model, const std::function<void()>& work) {
  if (model.empty()) return work();
  try {
    work();
  } catch (const UnsupportedOperators& error) {
    throw UnsupportedOperators(fmt::format("{}: {}", model.string(), error.what()), error.operators);
  } catch (const Error& error) {
    fail("{}: {}", model.string(), error.what());
  }
}

}  // namespace netgraft
