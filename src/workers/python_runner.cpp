#include "workers/python_runner.hpp"

#include <nlohmann/json.hpp>

#include "inspect/json.hpp"
#include "workers/worker.hpp"

namespace netgraft {
namespace {

class PythonRunner final : public Runner {
 public:
  PythonRunner(std::string_view worker, std::string_view framework, const Json& settings, Strings outputs,
               const Strings& pythons)
      : worker_(worker, framework, settings, pythons), outputs_(std::move(outputs)) {}

  std::string label() const override { return worker_.version(); }
  NamedTensors outputs(const NamedTensors& inputs) override { return call("outputs", inputs, outputs_); }
  NamedTensors inner(const NamedTensors& inputs, const Strings& names) override { return call("inner", inputs, names); }
  std::string why_opaque() const override { return worker_.obstacle(); }

 private:
  NamedTensors call(std::string_view method, const NamedTensors& inputs, const Strings& names) {
    return in_context([&] { return label(); }, [&] { return worker_.call(method, inputs, names); });
  }

  Worker worker_;
  Strings outputs_;
};

}  // namespace

Json worker_settings(const Files& files) {
  Json paths = Json::object();
  for (const auto& [role, path] : files) paths[role] = std::filesystem::absolute(path).string();
  return {{"files", paths},
          {"pinned", Json::array()},
          {"starts_inside", false},
          {"ends_inside", false},
          {"is_result", false}};
}

std::unique_ptr<Runner> python_runner(std::string_view worker, std::string_view framework, const Json& settings,
                                      Strings outputs, const Strings& pythons) {
  return std::make_unique<PythonRunner>(worker, framework, settings, std::move(outputs), pythons);
}

}  // namespace netgraft
