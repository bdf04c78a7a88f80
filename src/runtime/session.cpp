#include "runtime/session.hpp"

#define ORT_API_MANUAL_INIT
#include <core/session/onnxruntime_cxx_api.h>

#include <algorithm>

#include "onnx/io.hpp"
#include "platform/error.hpp"
#include "platform/signals.hpp"
#include "platform/system.hpp"

namespace netgraft {
namespace {

Ort::Env& environment() {
  // Never destroyed: the runtime's own static objects may be gone by then.
  static auto* const instance = [] {
    const auto api_base =
        reinterpret_cast<decltype(&OrtGetApiBase)>(load_symbol(NETGRAFT_ONNXRUNTIME, "OrtGetApiBase"));
    Ort::InitApi(api_base()->GetApi(ORT_API_VERSION));
    auto* env = new Ort::Env(ORT_LOGGING_LEVEL_FATAL, "netgraft");
    env->DisableTelemetryEvents();
    return env;
  }();
  return *instance;
}

Ort::SessionOptions options_with(RuntimeOptimizer optimizer) {
  Ort::SessionOptions options;
  if (optimizer == RuntimeOptimizer::Off) options.SetGraphOptimizationLevel(ORT_DISABLE_ALL);
  if (optimizer == RuntimeOptimizer::KeepsRoundings) options.AddConfigEntry("session.disable_double_qdq_remover", "1");
  options.SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL).DisableCpuMemArena();
  return options;
}

template <typename Work>
decltype(auto) translating_errors(const Work& work) {
  const InsideLibrary inside("ONNX Runtime");
  try {
    return work(environment());
  } catch (const Ort::Exception& error) {
    fail("ONNX Runtime: {}", error.what());
  }
}

Ort::Value to_runtime(const Tensor& tensor) {
  const Ort::AllocatorWithDefaultOptions allocator;
  const auto dtype = static_cast<ONNXTensorElementDataType>(tensor.dtype());
  Ort::Value value = Ort::Value::CreateTensor(allocator, tensor.shape().data(), tensor.shape().size(), dtype);
  if (tensor.dtype() == DType::String) {
    // With its length, since a string may hold NUL.
    for (size_t i = 0; i < tensor.strings().size(); ++i) {
      const std::string& text = tensor.strings()[i];
      std::ranges::copy(text, value.GetResizedStringTensorElementBuffer(i, text.size()));
    }
  } else if (tensor.count() > 0) {
    std::memcpy(value.GetTensorMutableRawData(), tensor.bytes().data(), tensor.byte_size());
  }
  return value;
}

Tensor from_runtime(Ort::Value value) {
  require(value.HasValue() && value.IsTensor(), "an output is not a tensor");
  const auto info = value.GetTensorTypeAndShapeInfo();
  const DType dtype = dtype_from_onnx(info.GetElementType());
  const Ints shape = info.GetShape();
  if (dtype == DType::String) {
    Strings strings(info.GetElementCount());
    for (size_t i = 0; i < strings.size(); ++i) strings[i] = value.GetStringTensorElement(i);
    return Tensor::of_strings(shape, std::move(strings));
  }
  const std::string_view content(static_cast<const char*>(value.GetTensorRawData()), byte_size(dtype, shape));
  return Tensor::from_bytes(dtype, shape, {.view = content, .owner = std::make_shared<Ort::Value>(std::move(value))});
}

void add_parts(const std::string& name, Ort::Value value, NamedTensors& parts) {
  const Ort::AllocatorWithDefaultOptions allocator;
  const ONNXType kind = value != nullptr && value.HasValue() ? value.GetTypeInfo().GetONNXType() : ONNX_TYPE_UNKNOWN;
  if (kind == ONNX_TYPE_MAP) {
    add_parts(name + ".keys", value.GetValue(0, allocator), parts);
    add_parts(name + ".values", value.GetValue(1, allocator), parts);
  } else if (kind == ONNX_TYPE_SEQUENCE || kind == ONNX_TYPE_UNKNOWN) {
    const int count = kind == ONNX_TYPE_SEQUENCE ? static_cast<int>(value.GetCount()) : 0;
    parts.emplace_back(name + ".length", Tensor::list({count}).reshaped({}));
    for (int i = 0; i < count; ++i) add_parts(fmt::format("{}[{}]", name, i), value.GetValue(i, allocator), parts);
  } else {
    parts.emplace_back(name, from_runtime(std::move(value)));
  }
}

}  // namespace

struct Session::State {
  Ort::Session session;
};

Session::Session(const Model& model, RuntimeOptimizer optimizer) {
  const std::string bytes = serialize_onnx(model);
  state_ = translating_errors([&](Ort::Env& env) {
    // Starting threads would take longer than a small model runs.
    Ort::SessionOptions options = options_with(optimizer);
    options.SetIntraOpNumThreads(1);
    return std::make_unique<State>(Ort::Session(env, bytes.data(), bytes.size(), options));
  });
}

Session::Session(const Path& file, RuntimeOptimizer optimizer)
    : state_(translating_errors([&](Ort::Env& env) {
        return std::make_unique<State>(Ort::Session(env, file.c_str(), options_with(optimizer)));
      })) {}

Session::~Session() = default;

NamedTensors Session::run(const NamedTensors& inputs) {
  return translating_errors([&](Ort::Env&) {
    std::vector<const char*> input_names;
    std::vector<Ort::Value> feeds;
    for (const auto& [name, tensor] : inputs) {
      input_names.push_back(name.c_str());
      feeds.push_back(to_runtime(tensor));
    }
    const Strings names = state_->session.GetOutputNames();
    std::vector<const char*> output_names;
    for (const std::string& name : names) output_names.push_back(name.c_str());
    auto results = state_->session.Run(Ort::RunOptions(), input_names.data(), feeds.data(), feeds.size(),
                                       output_names.data(), output_names.size());
    NamedTensors outputs;
    for (size_t i = 0; i < names.size(); ++i) add_parts(names[i], std::move(results[i]), outputs);
    return outputs;
  });
}

}  // namespace netgraft
