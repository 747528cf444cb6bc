#include "fusible/dtype.h"

#include <array>
#include <cmath>
#include <limits>

#include <gtest/gtest.h>

#include "fusible/tensor.h"
#include "tests/graph/errors.h"

namespace fusible {
namespace {

using enum DType;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr std::array small_floats{f16, bf16, f8e4m3, f8e4m3fnuz, f8e5m2, f8e5m2fnuz, f8e8m0, f4e2m1};

std::uint64_t code_count(DType dtype) { return 1ULL << bit_width(dtype); }

TEST(DType, HasThePublishedLimits) {
  const std::array<double, 8> most{65504, 0x1.fep127, 448, 240, 57344, 57344, 0x1p127, 6};
  const std::array<double, 8> code_one{0x1p-24, 0x1p-133, 0x1p-9, 0x1p-10, 0x1p-16, 0x1p-17, 0x1p-126, 0.5};
  for (std::size_t i = 0; i < small_floats.size(); ++i) {
    EXPECT_EQ(largest(small_floats[i]), most[i]);
    EXPECT_EQ(decode_float(1, small_floats[i]), code_one[i]);
    EXPECT_EQ(parse_dtype(to_string(small_floats[i])), small_floats[i]);
  }
  EXPECT_EQ(largest(i8), 127);
  EXPECT_EQ(epsilon(bf16), 0x1p-7);
}

TEST(DType, EveryCodeSurvivesARoundTrip) {
  for (const DType dtype : small_floats) {
    for (std::uint64_t code = 0; code < code_count(dtype); ++code) {
      const double value = decode_float(code, dtype);
      if (std::isnan(value)) {
        ASSERT_TRUE(std::isnan(round_to(value, dtype)));
      } else {
        ASSERT_EQ(encode_float(value, dtype), code) << to_string(dtype);
      }
    }
  }
}

TEST(DType, EveryTieGoesToEvenAndItsNeighboursToNearest) {
  for (const DType dtype : small_floats) {
    for (std::uint64_t code = 0; code < encode_float(largest(dtype), dtype); ++code) {
      const double tie = (decode_float(code, dtype) + decode_float(code + 1, dtype)) / 2;
      const std::uint64_t even = dtype == f8e8m0 ? code + 1 : code + code % 2;  // with no mantissa, ties go up
      ASSERT_EQ(encode_float(tie, dtype), even) << to_string(dtype);
      ASSERT_EQ(encode_float(std::nextafter(tie, 0), dtype), code);
      ASSERT_EQ(encode_float(std::nextafter(tie, infinity), dtype), code + 1);
      if (is_signed(dtype)) {
        ASSERT_EQ(round_to(-tie, dtype), -round_to(tie, dtype));
      }
    }
  }
}

TEST(DType, OverflowSaturatesOnlyWhenAsked) {
  EXPECT_EQ(round_to(464, f8e4m3), 448);
  EXPECT_TRUE(std::isnan(round_to(465, f8e4m3)));
  EXPECT_EQ(round_to(-infinity, f8e4m3, true), -448);
  EXPECT_TRUE(std::isnan(round_to(-248, f8e4m3fnuz)));
  EXPECT_EQ(round_to(1e9, f8e5m2), infinity);
  EXPECT_EQ(round_to(1e9, f8e5m2, true), 57344);
  EXPECT_EQ(round_to(-65520, f16), -infinity);
  EXPECT_EQ(round_to(100, f4e2m1), 6);
  EXPECT_EQ(encode_float(-1e-9, f8e4m3fnuz), 0);
}

TEST(DType, ConvertsExactlyOnlyIfEveryValueSurvives) {
  for (const DType from : small_floats) {
    for (const DType to : small_floats) {
      bool survives = true;
      for (std::uint64_t code = 0; survives && code < code_count(from); ++code) {
        const double value = decode_float(code, from);
        const double after = round_to(value, to);
        survives = std::isnan(value) ? std::isnan(after) : after == value && std::signbit(after) == std::signbit(value);
      }
      EXPECT_EQ(converts_exactly(from, to), survives) << to_string(from) << " to " << to_string(to);
    }
  }
  EXPECT_TRUE(converts_exactly(u8, bf16));
  EXPECT_TRUE(converts_exactly(boolean, i8));
  EXPECT_FALSE(converts_exactly(i32, f32));
  EXPECT_FALSE(converts_exactly(i8, u64));
  EXPECT_FALSE(converts_exactly(f16, i64));
}

TEST(Tensor, PacksFourBitElementsLowHalfFirst) {
  const Tensor tensor = Tensor::of(f4e2m1, {3}, {0.5, -6, 1});
  ASSERT_EQ(tensor.bytes().size(), 2);
  EXPECT_EQ(tensor.bytes()[0], std::byte{0xf1});
  EXPECT_EQ(tensor.elements(), (std::vector<double>{0.5, -6, 1}));
}

TEST(Tensor, TruncatesAndClampsFloatsButWrapsIntegers) {
  EXPECT_EQ(Tensor::of(i8, {4}, {-1.9, 300, -300, NAN}).elements(), (std::vector<double>{-1, 127, -128, 0}));
  EXPECT_EQ(Tensor::of(i64, {}, {1e30}).integer_at(0), INT64_MAX);
  Tensor tensor(i8, {1});
  tensor.set_integer(0, 200);
  EXPECT_EQ(tensor.integer_at(0), -56);
}

TEST(Tensor, RefusesImpossibleShapes) {
  EXPECT_EQ(error_of([] { (void)Tensor(f32, {2, -1}); }), "no tensor can have the shape [2, -1]");
  EXPECT_EQ(error_of([] { (void)Tensor(f32, {2, 3}).reshaped({5}); }), "cannot reshape [2, 3] to [5]");
}

}  // namespace
}  // namespace fusible
