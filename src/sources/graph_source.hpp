// A source that is a graph from the start, and so is cut before it is lowered.
#pragma once

#include "sources/interface_edits.hpp"

namespace netgraft {

class GraphSource : public Source {
 public:
  using Source::Source;
  Model outline() const override;

 protected:
  void apply_edits() override;

  /// Works out the types of inner tensors that are about to be replaced.
  virtual void infer_cut_points(const Values& values) = 0;
  virtual std::optional<ImageLayout> image_layout(const Value& input) const = 0;
  /// For when the inputs and outputs are chosen.
  virtual void settle() {}
  /// Whether an input of unknown type is float32.
  virtual bool is_float32(const Value& input) const;

 private:
  void type_cut_points(const Strings& names);
  void require_input_types(bool has_cut_points) const;
};

}  // namespace netgraft
