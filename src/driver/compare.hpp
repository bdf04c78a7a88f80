// `run` and `compare`.
#pragma once

#include "check/comparison.hpp"
#include "driver/job.hpp"
#include "driver/open.hpp"

namespace netgraft {

/// A model, and what to run it on.
struct Feeding {
  SourceRequest source;
  InputOptions data;
  /// A file for the inputs. It may be empty.
  Path saved_inputs;
  /// Whether a model runs in its own framework, and not as ONNX.
  bool in_framework = false;
};

struct RunRequest : Feeding {
  Path saved_outputs;
  int64_t warm_ups = 0;
  bool rejects_non_finite = false;
};

struct CompareRequest : Feeding {
  /// One of these two is the other side.
  Path other;
  std::vector<Path> stored_outputs;
  CompareOptions comparing;
};

void add_options(OptionTable& table, RunRequest& request);
void add_options(OptionTable& table, CompareRequest& request);

Report run_model(const RunRequest& request);
Report compare(const CompareRequest& request);

}  // namespace netgraft
