// Python's operators, on numbers, lists and tensors alike.
#pragma once

#include "formats/keras/read/lambda/code.hpp"
#include "formats/keras/read/lambda/tracer.hpp"

namespace netgraft::keras::python {

Object calculate(Tracer& tracer, Arithmetic operation, const Object& left, const Object& right);
Object negated(Tracer& tracer, const Object& operand);
Object inverted(Tracer& tracer, const Object& operand);
Object compared(Tracer& tracer, Comparison comparison, const Object& left, const Object& right);
/// Throws for what is known only at run time.
bool is_true(const Object& object);

Object item_at(Tracer& tracer, const Object& container, const Object& key);
void store_item(const Object& container, const Object& key, const Object& value);
Object attribute_of(Tracer& tracer, const Object& object, std::string_view name);
Object call_method(Tracer& tracer, const Method& method, const Objects& arguments);

}  // namespace netgraft::keras::python
