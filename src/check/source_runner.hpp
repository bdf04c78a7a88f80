// Runs the source of a conversion in its own framework, on the inputs of the result.
#pragma once

#include <map>

#include "check/runner.hpp"
#include "pipeline/convert.hpp"

namespace netgraft {

using Files = std::map<std::string, Path>;

/// The interface of a result, and what was done to the source's to get it.
struct Interface {
  Strings inputs;
  Strings outputs;
  std::vector<Type> output_types;
  /// What the source states of the inputs. It may be empty.
  std::vector<Type> stated;
  /// The names of those that went from NHWC to NCHW.
  Strings turned;
};

/// `files` are those that the reader reported. Throws if no Python has the framework.
std::unique_ptr<Runner> framework_runner(std::string_view format, const ConvertOptions& options, const Files& files,
                                         const Interface& interface, const Strings& pythons);
/// An ONNX source, cut as the options say but otherwise as it was read.
std::unique_ptr<OnnxRunner> onnx_source_runner(const ConvertOptions& options);
/// What `convert --to paddle` wrote, in Paddle Inference with its default flags.
std::unique_ptr<Runner> paddle_result_runner(const Path& folder, bool is_legacy, const Strings& outputs,
                                             const Strings& pythons);

/// Gives `source` the result's interface. A batch of another size than the source states is run in pieces.
std::unique_ptr<Runner> adapted(std::unique_ptr<Runner> source, const ConvertOptions& options, Interface interface);

}  // namespace netgraft
