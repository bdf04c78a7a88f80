// Runs the source of a conversion, on the inputs of the result.
#pragma once

#include "driver/pipeline.hpp"
#include "workers/runner.hpp"

namespace netgraft {

/// The interface of a result, and what was done to the source's to get it.
struct ResultInterface {
  Strings inputs;
  Strings outputs;
  std::vector<Type> output_types;
  /// What the source states of the inputs. It may be empty.
  std::vector<Type> stated;
  /// The names of those that went from NHWC to NCHW.
  Strings transposed;
  ImageLayout layout = ImageLayout::ChannelsFirst;
};

/// It has the result's interface. A batch of another size than the source states is run in pieces. Throws if the source
/// needs a framework that no Python has.
std::unique_ptr<Runner> source_runner(const OpenSource& opened, const Pipeline& pipeline, ResultInterface interface);

}  // namespace netgraft
