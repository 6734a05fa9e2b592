// How the prefix cache knows an image.

#include <gtest/gtest.h>

#include "engine/images/image_encoder.h"
#include "engine/images/prompt_images.h"

namespace norma::testing {
namespace {

TEST(Digest, IsThatOfPythonsBlake2s) {
  EXPECT_EQ(digest_of(""), (Digest{0x307A2169, 0x94809079, 0xD02111E1, 0x7C4A3542, 0x48B6551F, 0x1EA5A12C,
                                   0xFD0D251B, 0xF9EED01E}));
  EXPECT_EQ(digest_of(std::string(64, 'a')), (Digest{0x5F2F1D65, 0xAC2E9520, 0xA2FBA2AE, 0xCD2BAFF2,
                                                     0x1E513E63, 0xC9E4D2A2, 0xD9C02AAE, 0x52B2B7FF}));
  EXPECT_EQ(digest_of(std::string(130, 'b') + "end"),
            (Digest{0xF2C193DF, 0x7D752BF2, 0xEB74D49B, 0xA22C3B3F, 0xE89C0683, 0xA9D46032, 0xBD42B828,
                    0x12A93142}));
}

/// Gemma 3's tiny tower, which gives 9 rows, with a prompt that has them from position 2 on.
class ImageKeys : public ::testing::Test {
 protected:
  static engine::LoadOptions options() {
    engine::LoadOptions options = ModelOptions{.threads = 1, .backend = BackendKind::Cpu};
    options.runtime = std::make_shared<engine::Runtime>();
    options.tower = std::make_shared<models::Tower>(gguf::File(NORMA_TESTS_DIR "/towers/gemma3/tower.gguf"),
                                                    models::TokenLimits{});
    return options;
  }

  static Image grey(uint8_t level) { return Image::from_pixels({&level, 1}, 1, 1, 1); }

  engine::PromptImages showing(const Image& image, bool is_seen_whole, int start = 2) {
    const chat::PromptImage placed{image, {start}};
    return {encoder_, {&placed, 1}, std::ssize(tokens_), {}, is_seen_whole};
  }

  engine::ImageEncoder encoder_{options()};
  std::vector<Token> tokens_ = std::vector<Token>(13, 5);
};

TEST_F(ImageKeys, DifferAtEveryRowOfAnotherImageAndNowhereElse) {
  const std::vector<Token> first = showing(grey(1), false).keyed(tokens_);
  const std::vector<Token> second = showing(grey(2), false).keyed(tokens_);
  EXPECT_EQ(showing(grey(1), false).keyed(tokens_), first);
  for (int at = 0; at < 13; ++at)
    EXPECT_EQ(first[at] != second[at] && first[at] < 0, at >= 2 && at < 11) << at;
  EXPECT_EQ(showing(grey(1), false).keyed(std::span(tokens_).subspan(4, 3), 4),
            std::vector(&first[4], &first[7]));
}

TEST_F(ImageKeys, AreNotTakenUpBeforeTheyAreWholeNorWithinAnImageThatIsSeenWhole) {
  for (int length = 0; length <= 13; ++length) {
    EXPECT_EQ(showing(grey(1), false).resumable(length), length > 2 && length < 2 + 8 ? 2 : length);
    EXPECT_EQ(showing(grey(1), true).resumable(length), length > 2 && length < 2 + 9 ? 2 : length);
  }
}

TEST_F(ImageKeys, NeedRoomInThePrompt) {
  for (const int start : {-1, 5, INT_MAX}) EXPECT_THROW(showing(grey(1), false, start), Error);
}

TEST_F(ImageKeys, LetOnlyRequestsOfOneScopeShareAnEncoding) {
  const auto encoding = encoder_.encoding_of(grey(1), {"ann"});
  EXPECT_EQ(encoder_.encoding_of(grey(1), {"ann"}), encoding);
  EXPECT_NE(encoder_.encoding_of(grey(1), {"bob"}), encoding);
  EXPECT_NE(encoder_.encoding_of(grey(2), {"ann"}), encoding);
}

TEST_F(ImageKeys, FindTheRowsOfARequestThatHasEnded) {
  for (const engine::PromptImages first = showing(grey(1), false); !first.are_encoded(0, 13);)
    std::this_thread::yield();
  EXPECT_TRUE(encoder_.encoding_of(grey(1), {})->is_done);
  EXPECT_TRUE(
      showing(grey(2), false).are_encoded(11, 13));  // Rows before a cached prefix's end are not asked for.
}

}  // namespace
}  // namespace norma::testing
