// Follows a function's instructions with tensors as symbols. Nothing of Python runs, and only graph nodes come of it.
#pragma once

#include "formats/keras/read/lambda/code.hpp"
#include "formats/keras/read/lambda/tracer.hpp"

namespace netgraft::keras::python {

class Evaluator {
 public:
  explicit Evaluator(Tracer& tracer) : tracer_(tracer) {}

  Object call(const Object& callable, const Objects& arguments, const Keywords& keywords);
  Tracer& tracer() const { return tracer_; }

 private:
  Object run(const Function& function, const Objects& arguments, const Keywords& keywords);

  Tracer& tracer_;
  int depth_ = 0;
};

/// Throws if what the code does before its first branch has an instruction or a name that isn't supported.
void check_opening(const Code& code, Heap& heap);

}  // namespace netgraft::keras::python
