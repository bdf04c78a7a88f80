#include "driver/job.hpp"

#include "driver/compare.hpp"
#include "driver/convert.hpp"
#include "driver/files.hpp"
#include "driver/inspect.hpp"
#include "driver/operators.hpp"
#include "driver/registry.hpp"
#include "platform/error.hpp"

namespace netgraft {

Report report_of(std::string text, std::string json, bool passed) {
  return {[text = std::move(text)] { return text; }, [json = std::move(json)] { return json; }, passed};
}

Report Job::run() const {
  plan_named_files(options);
  return work(options);
}

std::vector<CommandInfo> model_commands() {
  Strings conversions{"saved_model -o model.onnx --batch-size 8 --input-size 224 --opset 11"};
  for (const Format& format : formats()) {
    if (!format.example.empty()) conversions.emplace_back(format.example);
  }
  return {
      {"convert", "Convert a model to another format, or simplify it", conversions,
       [] { return job_of<ConvertRequest>(convert); }},
      {"inspect",
       "Show a model's interface, operators, size and multiply-adds",
       {"saved_model", "model.pt2 --report model.html", "model.onnx --show layers attrs --shape-inference",
        "model.onnx --input-shapes x:[1,3,640,640] --json"},
       [] { return job_of(inspect); }},
      {"run",
       "Run a model of any format, and time it",
       {"model.onnx --input-shapes 'x:[1,3,224,224]' --iterations 10",
        "saved_model --load-inputs images/ --image-scale 1/255 --save-outputs outputs.json"},
       [] { return job_of(run_model); }},
      {"compare",
       "Compare the results of two models, and name the first node that differs",
       {"before.onnx after.onnx --report report.html", "model.onnx --load-inputs in.json --load-outputs out.json"},
       [] { return job_of(compare); }},
      {"ops",
       "List the operators that netgraft translates, one a line",
       {fmt::format("--from {}", frontends()[0]->name)},
       [] { return job_of(list_operators); }},
  };
}

}  // namespace netgraft
