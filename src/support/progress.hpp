#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <string>
#include <thread>

namespace netgraft {

/// One stage of the work. On a terminal it shows as a bar once the program has run for a second. With -v its time is
/// logged.
class Progress {
 public:
  /// With no `total`, the bar only shows that the work goes on.
  explicit Progress(std::string label, uint64_t total = 0);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// May be called from any thread.
  void advance(uint64_t amount = 1) { done_ += amount; }

 private:
  void draw(uint64_t frame) const;

  std::string label_;
  uint64_t total_;
  std::atomic<uint64_t> done_ = 0;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  /// The stage that this one is a part of, which isn't drawn meanwhile.
  const Progress* outer_;
  std::jthread painter_;
};

}  // namespace netgraft
