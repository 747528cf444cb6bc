#include "fusible/size.h"

#include <algorithm>
#include <cmath>
#include <random>

#include <gtest/gtest.h>

#include "tests/graph/errors.h"

namespace fusible {
namespace {

class Sizes : public testing::Test {
 protected:
  const Size b = Size::symbol("b");
  const Size t = Size::symbol("t");
  SizeFacts facts;
};

TEST_F(Sizes, PrintAsText) {
  EXPECT_EQ(to_string(t * b * 2 + 1), "2 * b * t + 1");
  EXPECT_EQ(to_string(floor_div(t + 1, 8)), "(t + 1) // 8");
  EXPECT_EQ(to_string(3 - mod(t, 8) * 2), "-2 * (t % 8) + 3");
  EXPECT_EQ(to_string(min(128, t)), "min(t, 128)");
}

TEST_F(Sizes, DivideAsPolynomials) {
  EXPECT_EQ(exact_div((b + 1) * (t + b) * 6, (t + b) * 3), b * 2 + 2);
  EXPECT_EQ(exact_div(b * t + 1, t), std::nullopt);
  EXPECT_EQ(floor_div(t * 64, 128), floor_div(t, 2));
  EXPECT_EQ(floor_div(floor_div(t, 2), 4), floor_div(t, 8));
  EXPECT_EQ(mod(t * 8 + 11, 4), 3);
}

TEST_F(Sizes, ResolveWhatTheFormDecides) {
  EXPECT_EQ(min(t, t + b), t);
  EXPECT_EQ(max(t - min(t, 8), 0), t - min(t, 8));
  EXPECT_EQ(min(floor_div(t, 2), t), floor_div(t, 2));
  EXPECT_EQ(min(min(t, 8), 4), min(t, 4));
  EXPECT_EQ(min(t, INT64_MAX).evaluate({{"t", 5}}), 5);
}

TEST_F(Sizes, BroadcastIsIdempotentCommutativeAndAbsorbing) {
  const Size both = broadcast(b, t).value_or(0);
  EXPECT_EQ(broadcast(t, b), both);
  EXPECT_EQ(broadcast(both, t), both);
  EXPECT_EQ(broadcast(t, 64), 64);
  EXPECT_EQ(broadcast(min(t + 1, 128), t + 1), t + 1);
  EXPECT_NE(broadcast(min(t, 1), t), t);
  EXPECT_EQ(broadcast(2, 3), std::nullopt);
}

TEST_F(Sizes, TheLengthOfEveryOtherElementOfASecondHalfIsNotNegative) {
  EXPECT_EQ(facts.less_equal(0, ceil_div(t - floor_div(t, 2), 2)), Truth::yes);
}

TEST_F(Sizes, FactsProveDivisibilityAndRanges) {
  EXPECT_EQ(facts.equal(t, -1), Truth::no);
  EXPECT_EQ(facts.divides(8, t), Truth::unknown);
  facts.set_divisor("t", 16);
  facts.bound("t", {1, 256});
  EXPECT_EQ(facts.range(t), (SizeRange{16, 256}));
  EXPECT_EQ(facts.equal(mod(t * b, 8), 0), Truth::yes);
  EXPECT_EQ(facts.divides(8, t + 4), Truth::no);
  EXPECT_EQ(facts.divides(32, t), Truth::unknown);
  EXPECT_EQ(facts.simplify(floor_div(t, 2) * 2), t);
  EXPECT_EQ(facts.simplify(min(t, 256)), t);
  facts.bound("b", {3, 3});
  EXPECT_EQ(facts.simplify(b * t), t * 3);
}

TEST_F(Sizes, FaultsAreErrors) {
  EXPECT_EQ(error_of([&] { (void)(t * INT64_MAX * 2); }), "a size overflows 64 bits");
  EXPECT_EQ(error_of([&] { (void)floor_div(t, 0); }), "the size t is divided by zero");
  EXPECT_EQ(error_of([&] { (void)t.evaluate({}); }), "the size 't' has no value");
  facts.bound("t", {9, 15});
  EXPECT_EQ(error_of([&] { facts.set_divisor("t", 8); }),
            "the size 't' cannot be at least 9, a multiple of 8 and at most 15");
}

/// Random sizes over random facts, each beside the plain integer that it should equal.
class RandomSizes {
 public:
  struct Sample {
    Size size;
    std::int64_t value;
  };

  explicit RandomSizes(unsigned seed) : random_(seed) {
    for (const char* name : {"a", "b"}) {
      const std::int64_t divisor = between(0, 1) == 0 ? 1 : between(2, 4);
      const std::int64_t value = values[name] = divisor * between(0, 5);
      facts.set_divisor(name, divisor);
      if (between(0, 1) == 0) facts.bound(name, {value - between(0, 6), value + between(0, 6)});
    }
  }

  Sample next(int depth) {
    if (depth == 0 || between(0, 5) == 0) return leaf();
    const Sample x = next(depth - 1);
    const Sample y = next(static_cast<int>(between(0, depth - 1)));
    const double ratio = static_cast<double>(x.value) / static_cast<double>(y.value);
    // clang-format off
    switch (between(0, y.value == 0 ? 4 : 7)) {
      case 0: return {x.size + y.size, x.value + y.value};
      case 1: return {x.size - y.size, x.value - y.value};
      case 2: return {x.size * y.size, x.value * y.value};
      case 3: return {min(x.size, y.size), std::min(x.value, y.value)};
      case 4: return {max(x.size, y.size), std::max(x.value, y.value)};
      case 5: return {floor_div(x.size, y.size), std::llround(std::floor(ratio))};
      case 6: return {ceil_div(x.size, y.size), std::llround(std::ceil(ratio))};
      default: return {mod(x.size, y.size), x.value - y.value * std::llround(std::floor(ratio))};
    }
    // clang-format on
  }

  SizeFacts facts;
  SizeValues values;

 private:
  std::int64_t between(std::int64_t least, std::int64_t most) {
    return std::uniform_int_distribution(least, most)(random_);
  }

  Sample leaf() {
    const std::int64_t number = between(-3, 8);
    const char* name = number % 2 == 0 ? "a" : "b";
    return between(0, 1) == 0 ? Sample{number, number} : Sample{Size::symbol(name), values[name]};
  }

  std::mt19937 random_;
};

TEST(RandomSize, EqualsPlainIntegersAndLiesInItsRange) {
  for (unsigned seed = 0; seed < 4000; ++seed) {
    RandomSizes sizes(seed);
    const auto [size, value] = sizes.next(3);
    ASSERT_EQ(size.evaluate(sizes.values), value) << seed << ": " << to_string(size);
    ASSERT_EQ(sizes.facts.simplify(size).evaluate(sizes.values), value) << seed << ": " << to_string(size);
    const SizeRange range = sizes.facts.range(size);
    ASSERT_LE(range.least.value_or(value), value) << seed << ": " << to_string(size);
    ASSERT_GE(range.most.value_or(value), value) << seed << ": " << to_string(size);
  }
}

TEST(RandomSize, AProductHasTheFormThatMultiplyingOutSumsGives) {
  const Size z = Size::symbol("z") + 1;
  for (unsigned seed = 0; seed < 1000; ++seed) {
    RandomSizes sizes(seed);
    const Shape shape{sizes.next(0).size, sizes.next(1).size, sizes.next(2).size, sizes.next(0).size};
    Size expected = 1;
    for (const Size& size : shape) expected = expected * (size + z) - expected * z;
    ASSERT_EQ(product(shape), expected) << seed;
  }
}

TEST(RandomSize, FactsNeverProveAFalsehood) {
  int decided = 0;
  for (unsigned seed = 0; seed < 4000; ++seed) {
    RandomSizes sizes(seed);
    const auto x = sizes.next(3);
    const auto y = sizes.next(2);
    const auto check = [&](Truth verdict, bool truth) {
      decided += verdict != Truth::unknown && !x.size.is_constant() ? 1 : 0;
      EXPECT_NE(verdict, truth ? Truth::no : Truth::yes)
          << seed << ": " << to_string(x.size) << ", " << to_string(y.size);
    };
    check(sizes.facts.equal(x.size, y.size), x.value == y.value);
    check(sizes.facts.less(x.size, y.size), x.value < y.value);
    check(sizes.facts.less_equal(x.size, y.size), x.value <= y.value);
    if (y.value != 0) check(sizes.facts.divides(y.size, x.size), x.value % y.value == 0);
  }
  EXPECT_GT(decided, 2000);
}

}  // namespace
}  // namespace fusible
