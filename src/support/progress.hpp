#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <string>

namespace netgraft {

/// One stage of the work. Once the program has run for a second, a terminal shows it as a bar. `-v` logs its time.
class Progress {
 public:
  explicit Progress(std::string label, uint64_t total = 0);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// May be called from several threads at once.
  void advance(uint64_t amount = 1);

 private:
  using Clock = std::chrono::steady_clock;

  std::string label_;
  uint64_t total_;
  bool visible_;
  Clock::time_point started_ = Clock::now();
  std::atomic<uint64_t> done_ = 0;
  std::atomic<Clock::time_point> next_draw_;
};

}  // namespace netgraft
