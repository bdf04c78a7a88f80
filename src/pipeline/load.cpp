#include "pipeline/load.hpp"

#include <algorithm>
#include <array>

#include "frameworks/caffe/caffe.hpp"
#include "frameworks/keras/keras.hpp"
#include "frameworks/paddle/paddle.hpp"
#include "frameworks/tensorflow/checkpoints.hpp"
#include "frameworks/tensorflow/tensorflow.hpp"
#include "frameworks/torch/torch.hpp"
#include "pipeline/limits.hpp"
#include "pipeline/mistakes.hpp"
#include "support/error.hpp"
#include "support/log.hpp"
#include "support/muted.hpp"
#include "support/output_transaction.hpp"
#include "support/progress.hpp"
#include "support/text.hpp"
#include "support/wire.hpp"

namespace netgraft {
namespace {

constexpr auto kFrontends = std::to_array<Frontend>({
    {"torch", torch::recognizes, nullptr, torch::operators, torch::open},
    {"keras", keras::recognizes, keras::read, keras::operators},
    {"caffe", caffe::recognizes, caffe::read, caffe::operators},
    {"tensorflow", tensorflow::recognizes, tensorflow::read, tensorflow::operators, nullptr, tensorflow::settle},
    {"paddle", paddle::recognizes, paddle::read, paddle::operators},
});

/// The IR version, and then one of ModelProto's other fields.
bool looks_like_onnx(std::string_view content) {
  const auto version = wire::peek_field(content);
  if (!version || version->number != 1 || version->delimited || version->content.size() != 1) return false;
  const auto next = wire::peek_field(content.substr(version->whole.size()));
  return next && next->number >= 2 && next->number <= 8;
}

/// Null for ONNX.
const Frontend* recognize(const Path& path) {
  // Paddle and TensorFlow 1 name a model by what its files' names start with.
  if (!std::filesystem::exists(path) && paddle::program_at_prefix(path)) return &frontend_named("paddle");
  if (!std::filesystem::exists(path) && tensorflow::names_checkpoint(path)) return &frontend_named("tensorflow");
  for (const Frontend& frontend : kFrontends) {
    if (frontend.recognizes(path)) return &frontend;
  }
  require(!std::filesystem::is_directory(path),
          "the folder holds no saved_model.pb and no Paddle program; for a model that is a file, such as a .keras file "
          "or a prototxt, name that file");
  const Bytes content = FileRange::open(path).read();
  require(looks_like_onnx(content.view), "{}", what_else(content.view));
  return nullptr;
}

void warn_of_idle_flags(const ReadRequest& request, std::string_view format) {
  const bool keeps_weights_apart = format == "caffe" || format == "paddle";
  if (keeps_weights_apart && (request.tag || request.signature))
    log::warning("--tag and --signature don't apply to {}", format);
  if (!keeps_weights_apart && request.random_weights)
    log::warning("--random-weights is for Caffe and Paddle, and does nothing here");
}

Source read(const LoadOptions& options) {
  const ReadRequest& request = options.request;
  const std::string_view format = format_of(options);
  const Frontend* frontend = format != "onnx" ? &frontend_named(format) : nullptr;
  warn_of_idle_flags(request, format);
  require(!request.checkpoint || (frontend != nullptr && frontend->name == "tensorflow"), "--ckpt is for TensorFlow");
  if (frontend != nullptr && frontend->open != nullptr) {
    std::unique_ptr<Program> program = frontend->open(request);
    return {.model = program->interface(), .frontend = frontend, .program = std::move(program)};
  }
  if (frontend != nullptr) return {frontend->read(request), frontend};
  require(!request.tag && !request.signature && request.weights.empty(),
          "--tag, --signature and --weights don't apply to ONNX");
  return {read_onnx(request.path, options.onnx)};
}

bool reads_when_swapped(LoadOptions options) {
  if (options.request.weights.empty()) return false;
  std::swap(options.request.path, options.request.weights);
  const log::Muted muted;
  try {
    read(options);
  } catch (const Error&) {
    return false;
  }
  return true;
}

}  // namespace

std::span<const Frontend> frontends() { return kFrontends; }

const Frontend& frontend_named(std::string_view name) {
  if (name == "pytorch") name = "torch";
  const auto* found = std::ranges::find(kFrontends, name, &Frontend::name);
  if (found != kFrontends.end()) return *found;
  Strings names;
  for (const Frontend& frontend : kFrontends) names.emplace_back(frontend.name);
  throw UsageError(fmt::format("'{}' is not among the frameworks, which are {}", name, quoted_list(names)));
}

std::string_view format_of(const LoadOptions& options) {
  if (!options.format.empty()) return options.format;
  const Peeking peeking;
  const Frontend* frontend = recognize(options.request.path);
  return frontend != nullptr ? frontend->name : "onnx";
}

Source load(const LoadOptions& options) {
  const Progress progress("Reading");
  Source source;
  try {
    source = read(options);
  } catch (const Error& error) {
    require(!reads_when_swapped(options),
            "the model and its weights are swapped: this file goes with --weights, and {} is the model",
            options.request.weights.string());
    const auto cause = stand_in_among(options.request.path, options.request.weights);
    if (!cause || *cause == error.what()) throw;
    fail("{}\n  Reading ended with: {}", *cause, error.what());
  }
  // Only now are all the model's files known, and no work has been done yet.
  check_outputs();
  require_within_limits(source.model);
  return source;
}

}  // namespace netgraft
