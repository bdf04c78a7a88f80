#include "cli/program.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <new>

#include "cli/banner.hpp"
#include "cli/commands.hpp"
#include "cli/compat/tools.hpp"
#include "cli/log_file.hpp"
#include "cli/results.hpp"
#include "ir/tensor.hpp"
#include "platform/error.hpp"
#include "platform/file_range.hpp"
#include "platform/output_transaction.hpp"
#include "platform/signals.hpp"
#include "platform/system.hpp"

namespace netgraft::cli {
namespace {

/// A link that is named after another tool stands for that tool.
Strings arguments_of(int argc, char** argv) {
  Strings arguments(argv + 1, argv + argc);
  const std::string name = Path(argv[0]).stem().string();
  if (is_replaced_tool(name)) arguments.insert(arguments.begin(), {"compat", name});
  return arguments;
}

/// Reports what `work` throws, and returns the exit status.
int status_of(const std::function<void()>& work) {
  try {
    work();
    return 0;
  } catch (const UsageError& error) {
    print_failure(error.what(), error);
    return 2;
  } catch (const Error& error) {
    print_failure(error.what(), error);
  } catch (const InstallationError& error) {
    print_failure(error.what(), error);
  } catch (const std::filesystem::filesystem_error& error) {
    print_failure(fmt::format("{}: {}", error.path1().string(), error.code().message()), error);
  } catch (const std::bad_alloc& error) {
    print_failure("there is not enough memory for this model", error);
  } catch (const std::exception& error) {
    print_failure(fmt::format("internal error, please report it with the model: {}", error.what()), error);
  }
  return 1;
}

int run_in_transaction(int argc, char** argv) {
  const OutputTransaction transaction;
  bool matches = true;
  const int status = status_of([&] {
    try {
      run_netgraft(arguments_of(argc, argv));
    } catch (const Mismatch&) {
      matches = false;
      commit_outputs();
    }
  });
  close_banner(status == 0 && matches);
  const int log_status = status_of([&] { close_log_file(status == 0); });
  return std::max({status, log_status, matches ? 0 : 1});
}

}  // namespace

void run_program(int argc, char** argv) {
  tune_allocator();
  clean_up_on_signals();
  const auto give_up = [](const std::string& text) {
    print_failure(text, Error(text));
    end_children_and_remove_scratch();
  };
  on_shrunken_source(give_up);
  on_crash_of_library(give_up);
  survive_file_size_limit();
  remember_command_line(argc, argv);
  const int status = run_in_transaction(argc, argv);
  // Taking ONNX's operator definitions apart again would add a tenth to a small conversion.
  std::_Exit(std::fflush(nullptr) == 0 || status != 0 ? status : 1);
}

}  // namespace netgraft::cli
