#include "passes/layout/min_cut.hpp"

#include <algorithm>

namespace netgraft {

int MinCut::add_vertex() {
  outgoing_.emplace_back();
  return static_cast<int>(outgoing_.size()) - 1;
}

void MinCut::add_edge(int from, int to, int64_t price) {
  outgoing_[from].push_back(static_cast<int>(edges_.size()));
  edges_.push_back({to, price});
  outgoing_[to].push_back(static_cast<int>(edges_.size()));
  edges_.push_back({from, 0});
}

void MinCut::add_net(const std::vector<int>& vertices, int64_t price) {
  if (vertices.size() < 2) return;
  if (vertices.size() == 2) {
    add_edge(vertices[0], vertices[1], price);
    add_edge(vertices[1], vertices[0], price);
    return;
  }
  constexpr int64_t kNever = INT64_MAX / 4;
  const int entry = add_vertex();
  const int exit = add_vertex();
  add_edge(entry, exit, price);
  for (const int vertex : vertices) {
    add_edge(vertex, entry, kNever);
    add_edge(exit, vertex, kNever);
  }
}

bool MinCut::find_levels() {
  levels_.assign(outgoing_.size(), -1);
  levels_[kSource] = 0;
  std::vector<int> queue{kSource};
  for (size_t i = 0; i < queue.size(); ++i) {
    for (const int index : outgoing_[queue[i]]) {
      const Edge& edge = edges_[index];
      if (edge.room == 0 || levels_[edge.to] >= 0) continue;
      levels_[edge.to] = levels_[queue[i]] + 1;
      if (edge.to != kSink) queue.push_back(edge.to);
    }
  }
  return levels_[kSink] >= 0;
}

/// Paths of any length may end in the sink, so that separate stretches of a network are all done in one phase.
void MinCut::saturate() {
  std::vector<size_t> tried(outgoing_.size());
  std::vector<int> path;
  for (int at = kSource; at != kSource || tried[at] < outgoing_[at].size();
       at = path.empty() ? kSource : edges_[path.back()].to) {
    if (at == kSink) {
      const int64_t flow = edges_[std::ranges::min(path, {}, [&](int index) { return edges_[index].room; })].room;
      for (const int index : path) {
        edges_[index].room -= flow;
        edges_[index ^ 1].room += flow;
      }
      path.clear();
    } else if (tried[at] == outgoing_[at].size()) {
      ++tried[edges_[path.back() ^ 1].to];
      path.pop_back();
    } else if (const int index = outgoing_[at][tried[at]];
               edges_[index].room > 0 && (edges_[index].to == kSink || levels_[edges_[index].to] == levels_[at] + 1)) {
      path.push_back(index);
    } else {
      ++tried[at];
    }
  }
}

std::vector<bool> MinCut::solve() {
  while (find_levels()) saturate();
  std::vector<bool> with_source;
  for (const int level : levels_) with_source.push_back(level >= 0);
  return with_source;
}

}  // namespace netgraft
