#pragma once

#include <cstdint>
#include <vector>

namespace netgraft {

/// A minimum cut between two vertices, by Dinic's algorithm.
class MinCut {
 public:
  static constexpr int kSource = 0;
  static constexpr int kSink = 1;

  int add_vertex();
  /// It costs `price` to have `from` on the source's side and `to` on the other.
  void add_edge(int from, int to, int64_t price);
  /// It costs `price`, once, unless all of `vertices` are on one side.
  void add_net(const std::vector<int>& vertices, int64_t price);
  /// For each vertex, whether it is on the source's side. Of all cheapest cuts, this has the fewest there.
  std::vector<bool> solve();

 private:
  struct Edge {
    int to;
    int64_t room;
  };
  bool find_levels();
  void saturate();

  /// Edge i ^ 1 is the reverse of edge i.
  std::vector<Edge> edges_;
  std::vector<std::vector<int>> outgoing_{2};
  std::vector<int> levels_;
};

}  // namespace netgraft
