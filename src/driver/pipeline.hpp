// From a source to the last form of the model in the IR's own operators.
#pragma once

#include "backend/target.hpp"
#include "driver/open.hpp"
#include "driver/precision.hpp"
#include "surgery/image_layout.hpp"

namespace netgraft {

struct GraphOptions {
  /// Whether NHWC images at the interface become NCHW.
  std::optional<ImageLayout> layout;
  /// The same for these inputs and outputs alone, whatever they look like.
  Strings as_nchw;
  std::optional<int> opset;
  /// In place of `opset`: the lowest from this one on that fits.
  std::optional<int> min_opset;
  bool optimize = true;
  /// Names from pass_names().
  Strings skipped_passes;
  Precision precision;
};

void add_options(OptionTable& table, GraphOptions& options);
/// Throws UsageError for choices that don't go together.
void require_consistent(const GraphOptions& options, const Needs& needs);

struct Converted {
  Model model;
  /// The inputs and outputs that went from NHWC to NCHW.
  Strings transposed;
  /// What the legaliser met.
  Refusals refusals;
};

/// A check runs it again and again, with one thing changed.
struct Pipeline {
  SourceRequest source;
  GraphOptions graph;
  Needs needs;
  InputOptions data;
  /// It gets the simplified model, before the precision is lowered. It may be null.
  TargetWriter* legalizer = nullptr;
  /// Copies share it, so that the data is measured once.
  std::shared_ptr<std::optional<Int8Plan>> calibrated = std::make_shared<std::optional<Int8Plan>>();

  /// Does nothing to a source that is cut already.
  void cut(const OpenSource& opened) const;
  /// All the rest of the way to a model that a target can take. It uses the source up.
  Converted convert(const OpenSource& opened) const;
  /// Reads the source too.
  Converted run() const;
};

}  // namespace netgraft
