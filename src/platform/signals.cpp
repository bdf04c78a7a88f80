#include "platform/signals.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <set>
#include <thread>

#include "platform/scratch.hpp"

namespace netgraft {
namespace {

std::recursive_mutex cleanup_mutex;
std::set<int> children;
pthread_t waiter;
std::atomic<const char*> library_name;
std::atomic<int> library_calls;

sigset_t ending_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU}) {
    struct sigaction action{};
    // Under nohup, or in the background of a script, some are to be ignored.
    if (sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) sigaddset(&signals, number);
  }
  return signals;
}

/// SIGPIPE goes to the thread that wrote, which can't clean up in a handler. So it asks the one that waits.
void pass_on_broken_pipe(int /*number*/) {
  pthread_kill(waiter, SIGPIPE);
  while (true) pause();
}

void end_on(sigset_t signals) {
  int number = 0;
  if (sigwait(&signals, &number) != 0) return;
  end_children_and_remove_scratch();
  // A shell stops its script only if the signal itself ends the process.
  std::signal(number, SIG_DFL);
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  std::raise(number);
  _exit(128 + number);
}

}  // namespace

void clean_up_on_signals() {
  sigset_t signals = ending_signals();
  sigaddset(&signals, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  try {
    std::thread thread(end_on, signals);
    waiter = thread.native_handle();
    thread.detach();
  } catch (const std::system_error&) {
    // With no thread to spare, the cleaning up is left to a later run.
    pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
    return;
  }
  if (std::signal(SIGPIPE, pass_on_broken_pipe) == SIG_IGN) std::signal(SIGPIPE, SIG_IGN);
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
}

void end_children_and_remove_scratch() {
  cleanup_mutex.lock();
  for (const int child : children) kill(-child, SIGKILL);
  for (const int child : children) waitpid(child, nullptr, 0);
  for (const Path& folder : scratch_folders()) remove_scratch_folder(folder);
}

std::unique_lock<std::recursive_mutex> defer_signals() { return std::unique_lock(cleanup_mutex); }

void watch_child(int child) {
  const auto lock = defer_signals();
  children.insert(child);
}

void forget_child(int child) {
  const auto lock = defer_signals();
  children.erase(child);
}

InsideLibrary::InsideLibrary(const char* name) {
  library_name = name;
  ++library_calls;
}

InsideLibrary::~InsideLibrary() { --library_calls; }

void on_crash_of_library(void (*report)(const std::string&)) {
  static const auto reporter = report;
  struct sigaction action{};
  action.sa_flags = SA_RESETHAND | SA_NODEFER;
  action.sa_handler = [](int number) {
    if (library_calls == 0) std::raise(number);
    // The crash may have left a lock held.
    alarm(5);
    reporter(std::string(library_name) + " crashed on this model, with " +
             (number == SIGFPE ? "a division by zero" : "a bad address") +
             ". If an input has a dimension of 0, try another size");
    std::fflush(nullptr);
    _exit(1);
  };
  for (const int number : {SIGFPE, SIGSEGV}) sigaction(number, &action, nullptr);
}

}  // namespace netgraft
