#include "support/progress.hpp"

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "support/log.hpp"

namespace netgraft {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

const auto kProgramStart = Clock::now();
constexpr uint64_t kBarWidth = 30;
std::atomic<const Progress*> innermost = nullptr;

}  // namespace

Progress::Progress(std::string label, uint64_t total)
    : label_(std::move(label)), total_(total), outer_(innermost.exchange(this)) {
  if (!log::shows_status()) return;
  draw(0);
  painter_ = std::jthread([this](const std::stop_token& stop) {
    std::mutex mutex;
    std::condition_variable_any stopped;
    std::unique_lock lock(mutex);
    for (uint64_t frame = 1; !stopped.wait_for(lock, stop, 100ms, [&] { return stop.stop_requested(); }); ++frame) {
      draw(frame);
    }
  });
}

Progress::~Progress() {
  if (painter_.joinable()) {
    painter_ = {};
    log::show_status("");
  }
  innermost = outer_;
  log::verbose("{}: {:.1f} ms", label_, std::chrono::duration<double, std::milli>(Clock::now() - started_).count());
}

void Progress::draw(uint64_t frame) const {
  if (innermost != this || Clock::now() < kProgramStart + 1s) return;
  if (total_ == 0) {
    log::show_status(fmt::format("{} [{:<{}}]", label_, std::string(frame % (kBarWidth - 2), ' ') + "###", kBarWidth));
    return;
  }
  const uint64_t done = std::min(done_.load(), total_);
  const std::string bar(done * kBarWidth / total_, '#');
  log::show_status(fmt::format("{} [{:<{}}] {:3}%", label_, bar, kBarWidth, done * 100 / total_));
}

}  // namespace netgraft
