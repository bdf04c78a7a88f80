// The functions that a Lambda layer's code may call, under their usual import names.
#pragma once

#include "formats/keras/read/lambda/tracer.hpp"

namespace netgraft::keras::python {

struct Parameter {
  Parameter(const char* python_name, Object value = None{}) : name(python_name), fallback(value) {}
  Parameter(const char* python_name, int value) : Parameter(python_name, Object(int64_t{value})) {}

  /// For one that the translator knows by another name.
  Parameter passed_as(std::string_view translators_name) && {
    renamed = translators_name;
    return *this;
  }

  /// One that starts with `*` takes all further positional arguments, as a tuple.
  std::string_view name;
  Object fallback;
  std::string_view renamed;
};

class Call;

/// Functions with the same parameters and the same treatment.
struct Signature {
  std::vector<std::string_view> functions;
  std::vector<Parameter> parameters;
  /// Without one, the call is forwarded to the translator `op`.
  Object (*evaluate)(Call& call) = nullptr;
  /// By default the function's own: tf.abs for "tf.abs", and ops.LeakyRelu for "ops.leaky_relu".
  std::string_view op;
};
using Signatures = std::vector<Signature>;

/// A call whose arguments are matched with the parameters.
class Call {
 public:
  Call(Tracer& into, std::string_view called, const Signature& signature, const Objects& arguments,
       const Keywords& keywords);

  Object& operator[](std::string_view parameter) { return values_.at(parameter); }
  const Object& first() const { return values_.at(signature_.parameters[0].name); }
  Value* tensor(std::string_view parameter) { return tracer.tensor(values_.at(parameter)); }
  /// Hands the arguments to the translator, the first as "0" and the others by name.
  Values forward_n(size_t output_count) const;
  Value* forward() const { return forward_n(1)[0]; }
  Object forward_to_list(size_t output_count) const;

  Tracer& tracer;
  std::string_view function;

 private:
  const Signature& signature_;
  Keywords values_;
};

Signatures backend_signatures();
Signatures keras_ops_signatures();
Signatures python_signatures();
Signatures tensorflow_signatures();

/// What several libraries have. Their parameters are named in the tables.
Object einsum_call(Call& call);
Object split_call(Call& call);
Object unstack_call(Call& call);
Object top_k_call(Call& call);
Object random_call(Call& call);
Object static_shape_call(Call& call);
Object rank_call(Call& call);
Value* tensor_dot(Tracer& tracer, Value* x, Value* y, const Ints& x_axes, const Ints& y_axes);

/// A global variable, a module that the code imports itself, and a member of either. The first two throw if the name
/// is not one of those that are known.
Object resolve_global(std::string_view name, Heap& heap);
Object resolve_module(std::string_view module, Heap& heap);
Object resolve_name(std::string path, Heap& heap);
/// Throws unless it is a module, a type or a function that is supported.
void require_known_name(std::string_view path);
Object call_library(Tracer& tracer, std::string_view path, const Objects& arguments, const Keywords& keywords);

}  // namespace netgraft::keras::python
