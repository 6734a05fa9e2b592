// Where a position's keys or values are. See CachePart.

Address head_at(Address pages, BatchView batch, int first_page, CachePart part, int head, int position) {
  const int page = Integers(batch.pages).at[first_page + position / page_positions];
  return after(Longs(pages).at[page], 1, part.offset + head * part.head_bytes);
}

/// In quads. A piece of floats takes the next too.
int piece_index(CachePart part, int piece, int position) {
  return (piece * page_positions + position % page_positions) << part.in_floats;
}

/// In floats.
int unit_index(CachePart part, int position) {
  return 4 * part.pieces * page_positions + position % page_positions;
}
