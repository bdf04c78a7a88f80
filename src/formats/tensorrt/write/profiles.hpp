// The ranges of input shapes that an engine is built for.
#pragma once

#include <array>
#include <map>
#include <vector>

#include "ir/model.hpp"
#include "surgery/interface.hpp"

namespace netgraft::tensorrt {

inline constexpr std::array kBoundNames = {"min", "opt", "max"};

/// For each bound, all that its flags gave. The next profile starts where a name comes again.
using ProfileSpecs = std::array<std::vector<TensorSpec>, kBoundNames.size()>;
/// For each input, its shapes at the three bounds. For a shape tensor they are its values.
using Profile = std::map<std::string, std::array<Ints, kBoundNames.size()>>;

/// Fills in the bounds that are missing, and throws if one doesn't fit the inferred model. Empty if all shapes are
/// fixed.
std::vector<Profile> complete_profiles(const Model& model, const ProfileSpecs& specs);
/// For a network that only TensorRT knows.
std::vector<Profile> profiles_as_given(const ProfileSpecs& specs);

}  // namespace netgraft::tensorrt
