#include <gtest/gtest.h>

#include "../fuzz/model_archive.hpp"
#include "platform/file_range.hpp"

namespace netgraft {
namespace {

TEST(Fuzzing, EveryInputThatOnceFoundAFaultIsConvertedOrRefused) {
  int count = 0;
  for (const auto& file : std::filesystem::directory_iterator("tests/fuzz/faults")) {
    EXPECT_NO_THROW(fuzz::convert_archive(FileRange::open(file.path()).read().view)) << file;
    ++count;
  }
  EXPECT_GT(count, 0);
}

}  // namespace
}  // namespace netgraft
