#include "base/scoped_fd.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>

#include <array>

#include "base/error.hpp"

TEST(ScopedFd, ReadFullStopsShortOnlyWhenTheWriterCloses) {
  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe(ends.data()), 0);
  const base::ScopedFd reader(ends[0]);
  {
    const base::ScopedFd writer(ends[1]);
    ASSERT_TRUE(base::write_all(writer.get(), "abc", 3));
  }
  std::array<char, 8> text{};
  EXPECT_EQ(base::read_full(reader.get(), text.data(), text.size()), 3);
  EXPECT_STREQ(text.data(), "abc");
}

TEST(Error, KeepsBracesInUsersTextAndNamesErrno) {
  errno = ENOENT;
  try {
    base::fail_errno("cannot open {} after {:.1f} s", "a{0}b", 1.25);
  } catch (const base::Error& error) {
    EXPECT_STREQ(error.what(), "cannot open a{0}b after 1.2 s: No such file or directory");
  }
}
