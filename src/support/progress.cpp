#include "support/progress.hpp"

#include <algorithm>

#include "support/log.hpp"

namespace netgraft {
namespace {

using namespace std::chrono_literals;

const auto kProgramStart = std::chrono::steady_clock::now();
constexpr uint64_t kBarWidth = 30;

}  // namespace

Progress::Progress(std::string label, uint64_t total)
    : label_(std::move(label)), total_(total), visible_(log::shows_status()), next_draw_(kProgramStart + 1s) {
  advance(0);
}

Progress::~Progress() {
  if (visible_) log::show_status("");
  log::verbose("{}: {:.1f} ms", label_, std::chrono::duration<double, std::milli>(Clock::now() - started_).count());
}

void Progress::advance(uint64_t amount) {
  if (!visible_) return;
  const uint64_t done = std::min(done_ += amount, total_);
  const auto now = Clock::now();
  auto due = next_draw_.load();
  if (now < due || !next_draw_.compare_exchange_strong(due, now + 100ms)) return;
  if (total_ == 0) {
    log::show_status(label_ + "...");
    return;
  }
  const std::string bar(done * kBarWidth / total_, '#');
  log::show_status(fmt::format("{} [{:<{}}] {:3}%", label_, bar, kBarWidth, done * 100 / total_));
}

}  // namespace netgraft
