#include "surgery/weights.hpp"

#include <algorithm>
#include <array>
#include <random>
#include <unordered_map>
#include <unordered_set>

#include "analysis/traits.hpp"
#include "onnx/extras.hpp"
#include "onnx/schema.hpp"
#include "platform/error.hpp"
#include "support/log.hpp"
#include "support/text.hpp"
#include "surgery/pruning.hpp"

namespace netgraft {
namespace {

/// Whether the value reaches a convolution or a matrix product as it is, transposed, or through Q and DQ.
bool is_multiplied(const Value& value) {
  for (std::vector waiting(value.uses().begin(), value.uses().end()); !waiting.empty();) {
    const auto [user, index] = waiting.back();
    waiting.pop_back();
    if (has_trait(*user, Trait::Product)) return true;
    // An int8 initializer that goes straight into DequantizeLinear stays.
    const Node* producer = user->input(0) != nullptr ? user->input(0)->producer() : nullptr;
    const bool passes = user->is("Transpose") || quantizes(*user) ||
                        (dequantizes(*user) && producer != nullptr && quantizes(*producer));
    if (passes && index == 0 && user->output_count() == 1)
      std::ranges::copy(user->output()->uses(), std::back_inserter(waiting));
  }
  return false;
}

bool is_strippable(const Value& initializer, const Model& model) {
  constexpr int64_t kSmallestTable = 1024;
  const Type type = stored_type(initializer);
  const int64_t count = element_count(*type.fixed_shape());
  if (count == 0 || type.dtype == DType::UInt8 || type.dtype == DType::String) return false;
  if (is_sparse_initializer(initializer)) return false;
  return is_multiplied(initializer) || std::ranges::any_of(initializer.uses(), [&](const Use& use) {
           const Node& user = *use.user;
           if (user.is_return()) return false;
           if (user.op == "Gather" || (user.op == "Slice" && use.index == 0)) return count >= kSmallestTable;
           // The integers that a local function is given are shapes and axes.
           return !is_standard_operator(user.op) && (model.callee(user) == nullptr || is_float(type.dtype));
         });
}

/// Draws from a table of normal samples, which is many times faster than drawing each weight afresh.
Tensor stand_in(DType dtype, const Ints& shape, uint64_t seed) {
  static const Reals samples = [] {
    std::mt19937_64 bits;  // NOLINT(bugprone-random-generator-seed): every run is to give the same file.
    std::normal_distribution<double> normal;
    Reals drawn(1 << 16);
    for (double& sample : drawn) sample = normal(bits);
    return drawn;
  }();
  return Tensor::computed(dtype, shape, {}, [dtype, shape, seed](char* out) {
    std::mt19937_64 bits(seed);
    if (!is_arithmetic(dtype)) {
      // Such a byte is a finite number in every 8-bit float, and any byte is fine in the packed types.
      std::generate_n(out, byte_size(dtype, shape), [&] { return static_cast<char>(0x20 | (bits() & 0x9f)); });
      return;
    }
    std::array<double, 1024> piece{};
    for (int64_t done = 0, count = element_count(shape); done < count; done += std::ssize(piece)) {
      uint64_t draw = 0;
      for (size_t i = 0; i < piece.size(); ++i, draw >>= 16) {
        if (i % 4 == 0) draw = bits();
        piece[i] = samples[draw & 0xffff];
      }
      encode(std::span<const double>(piece).first(std::min(count - done, std::ssize(piece))), dtype,
             out + (done * bit_width(dtype) / 8));
    }
  });
}

/// Takes the mark off the model too, since the caller fills them all.
Values take_stripped(Model& model) {
  Values stripped = initializers_of(*model.graph);
  std::erase_if(stripped, [](const Value* value) { return stripping_of(*value) == Stripped::No; });
  std::string& doc = model.doc_string;
  while (doc.ends_with(kWeightlessMark)) {
    doc.resize(doc.size() - kWeightlessMark.size());
    if (doc.ends_with('-')) doc.pop_back();
  }
  return stripped;
}

}  // namespace

Values initializers_of(const Graph& graph) {
  Values found = graph.inputs();
  std::erase_if(found, [](const Value* input) { return !has_initializer(*input); });
  std::ranges::copy(graph.constants(), std::back_inserter(found));
  return found;
}

Type stored_type(const Value& initializer) {
  const auto& content = content_of(initializer);
  return content ? Type::of(*content) : hollow_initializer_type(initializer);
}

size_t strip_weights(Model& model, const Strings& excluded) {
  const SummedAxes axes(*model.graph);
  std::unordered_set<std::string> unmatched(excluded.begin(), excluded.end());
  Strings names;
  size_t count = 0;
  for (Value* value : initializers_of(*model.graph)) {
    names.push_back(value->name);
    const auto& content = content_of(*value);
    if (unmatched.erase(value->name) > 0 || !is_strippable(*value, model)) continue;
    if (!content && stripping_of(*value) != Stripped::No) continue;
    const auto axis = axes.prunable_axis(*value);
    const Stripped kind = content && axis && is_sparse(*content, *axis) ? Stripped::Sparse : Stripped::Dense;
    const Type type = stored_type(*value);
    log::verbose("Stripping '{}'", value->name);
    strip_initializer(*value, type.dtype, *type.fixed_shape(), kind);
    ++count;
  }
  for (const std::string& name : excluded) {
    if (!unmatched.contains(name)) continue;
    log::warning("The excluded name '{}' was not found among the initializers; the nearest are {}", name,
                 quoted_list(nearest_names(name, names)));
  }
  if (count > 0 && !model.doc_string.ends_with(kWeightlessMark)) {
    model.doc_string += fmt::format("{}{}", model.doc_string.empty() ? "" : "-", kWeightlessMark);
  }
  return count;
}

size_t invent_weights(Model& model) {
  const SummedAxes axes(*model.graph);
  size_t count = 0;
  for (Value* value : take_stripped(model)) {
    const Type type = stored_type(*value);
    require(type.dtype != DType::String, "'{}' holds strings, for which there are no stand-ins", value->name);
    const auto axis = stripping_of(*value) == Stripped::Sparse ? axes.prunable_axis(*value) : std::nullopt;
    const Tensor content = stand_in(type.dtype, *type.fixed_shape(), ++count);
    restore_initializer(*value, axis ? pruned(content, *axis) : content);
  }
  return count;
}

size_t restore_weights(Model& model, const Model& donor) {
  std::unordered_map<std::string, const Value*> originals;
  for (const Value* value : initializers_of(*donor.graph)) {
    if (content_of(*value) && stripping_of(*value) == Stripped::No) originals[value->name] = value;
  }
  const Values stripped = take_stripped(model);
  Strings missing;
  for (Value* value : stripped) {
    const auto found = originals.find(value->name);
    if (found == originals.end()) {
      missing.push_back(value->name);
      continue;
    }
    const Value& original = *found->second;
    require(stored_type(original) == stored_type(*value), "its '{}' is {}, but the stripped one is {}", value->name,
            stored_type(original).to_string(), stored_type(*value).to_string());
    restore_initializer(*value, *content_of(original));
    value->initializer_extras = original.initializer_extras;
  }
  require(missing.empty(), "it has no weights for {}; give the model that was stripped", quoted_list(missing));
  return stripped.size();
}

}  // namespace netgraft
