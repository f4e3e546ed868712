// What store/store.hpp promises of every store.
#include "fixture.hpp"

namespace {

using Ids = std::vector<store::CheckpointId>;

TEST_F(StoreTest, AnAttemptIsUnseenButItsIdIsTaken) {
  save();
  begin()->finish();
  EXPECT_EQ(checkpoints()->ids(), Ids{1});
  EXPECT_FALSE(checkpoints()->holds(2));
  EXPECT_EQ(checkpoints()->highest_id(), 2);
  checkpoints()->abandon(2);
  EXPECT_EQ(checkpoints()->highest_id(), 1);
}

TEST_F(StoreTest, TheRetentionCountsOnlyWhatARestartCouldUse) {
  settings.keep = 3;
  for (int count = 0; count < 4; ++count) save();
  EXPECT_EQ(checkpoints()->ids(), (Ids{2, 3, 4}));
  checkpoints()->supersede_others(manifest(3));
  EXPECT_EQ(checkpoints()->restart_candidates().front().id, 3);
  flip_bit(file(3, "manifest.json"), 40);
  settings.keep = 2;
  save();
  EXPECT_EQ(checkpoints()->ids(), (Ids{2, 3, 5}));
}

TEST_F(StoreTest, LabelsAndRecordsGoThroughTheCommit) {
  const base::Records records{{"empty", ""}, {"zero", std::string("a\0b", 3)}};
  const std::unique_ptr<store::RankWriter> writer = begin();
  writer->put("pages", "no record");
  writer->put_records(records);
  checkpoints()->set_label(1, "colour", "red");
  commit(*writer);
  EXPECT_EQ(read(1)->records(), records);
  EXPECT_EQ(checkpoints()->label(1, "colour"), "red");
  checkpoints()->set_label(1, "colour", "green");
  EXPECT_EQ(checkpoints()->label(1, "colour"), "green");
  EXPECT_EQ(checkpoints()->label(1, "size"), std::nullopt);
}

TEST_F(StoreTest, NoFlippedBitInAManifestGoesUnseen) {
  const store::Manifest original = manifest(save());
  const std::string text = store::encode(original);
  EXPECT_EQ(store::decode_manifest(text), original);
  for (std::size_t at = 0; at < text.size(); ++at) {
    std::string altered = text;
    altered[at] = static_cast<char>(altered[at] ^ (1 << at % 8));
    EXPECT_THROW(store::decode_manifest(altered), store::Damaged) << at;
    EXPECT_THROW(store::decode_manifest(text.substr(0, at)), store::Damaged) << at;
  }
  EXPECT_MENTIONS(error_of([] { store::decode_manifest(std::string(100000, '[')); }), "nested too deeply");
}

TEST(Numbers, ComeBackByNameOrCountAsDamage) {
  std::string text = store::Numbers{{{"small", 7}, {"large", UINT64_MAX}}}.encode();
  EXPECT_EQ(store::Numbers::decode(text).at("large"), UINT64_MAX);
  EXPECT_THROW(store::Numbers::decode(text).at("absent"), store::Damaged);
  text[text.find(": 7") + 2] = '8';
  EXPECT_THROW(store::Numbers::decode(text), store::Damaged);
}

}  // namespace
