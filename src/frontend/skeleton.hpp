#pragma once

#include <span>
#include <string>

namespace netgraft {

class Node;
class OperatorTable;

/// A function for an operator library that would take all of these nodes, with its body left to fill in.
std::string skeleton_for(std::span<const Node* const> nodes, const OperatorTable& table);

}  // namespace netgraft
