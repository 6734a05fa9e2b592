// The row ops that make each value on its own.

POINTER(MapPointer, Map, 8);
POINTER(RearrangementPointer, Rearrangement, 8);
POINTER(Pieces, Piece, 8);

void run_map(Address arguments, int row, Row token) {
  const Map op = MapPointer(arguments).at[0];
  Floats a = row_of(op.a, op.formula == keep_wanted ? token.among_all : row);
  Floats b = row_of(op.b, row);
  Floats result = row_of(op.result, row);
  const int run = op.result.width / max(op.b.width, 1);
  for (int i = thread(); i < op.result.width; i += threads) {
    precise float x = a.at[i];
    if (op.formula == activate || op.formula == gate) x = activated(op.integers[0], x);
    if (op.formula == scale_by) x *= op.reals[0];
    if (op.formula == clamp_to) x = clamped(x, op.reals[0], op.reals[1]);
    if (op.formula == soft_cap) x = soft_capped(x, op.reals[0]);
    if (op.b.width > 0) {
      const float other = b.at[run > 1 ? i / run : i];
      x = op.formula == add ? x + other : x * other;
    }
    result.at[i] = x;
  }
}

/// GLSL's own is only for a base above 0.
float raised(float x, float exponent) {
  if (exponent == 0) return 1.0;
  const float magnitude = exp2(exponent * log2(abs(x)));
  if (!(x < 0)) return magnitude;
  return fract(exponent) != 0 ? not_a_number() : fract(exponent / 2) != 0 ? -magnitude : magnitude;
}

float rare_formula(Map op, float x, int position) {
  const float periods = (position + 1.0) / op.integers[0];
  switch (op.formula) {
    case xielu:
      return op.reals[2] * x +
             (x > 0 ? op.reals[0] * x * x : op.reals[1] * (exp_minus_one(min(x, op.reals[3])) - x));
    case power:
      return raised(x, op.reals[0]);
    case signed_root:
      return magnitude_bits(x) > infinity_bits ? x : sign(x) * sqrt(max(abs(x), op.reals[0]));
    case exponential:
      return exp(x);
    case logarithm:
      return log(x);
    case by_position:
      return x * (1 + op.reals[0] * log(float(1 + (position + op.integers[1]) / op.integers[0])));
    case by_power_of_position:
      return x * pow(1 + periods, op.reals[0]);
    default:
      return x * (1 + op.reals[0] * log(max(1.0, periods)));
  }
}

void run_rare_map(Address arguments, int row, Row token) {
  const Map op = MapPointer(arguments).at[0];
  Floats a = row_of(op.a, row);
  Floats b = row_of(op.b, row);
  for (int i = thread(); i < op.result.width; i += threads) {
    float y = 0;
    if (op.formula == pick) {
      y = a.at[clamp(int(b.at[i]), 0, op.a.width - 1)];
    } else if (op.formula == sum_parts) {
      const int run = op.a.width / op.result.width;
      for (int j = 0; j < run; ++j) y += a.at[i * run + j];
    } else if (op.formula == mix_parts) {
      const int size = op.integers[0];
      const int parts = op.a.width / size;
      for (int part = 0; part < parts; ++part)
        y += b.at[i / size * parts + part] * a.at[part * size + i % size];
    } else {
      y = rare_formula(op, a.at[i], token.position);
    }
    row_of(op.result, row).at[i] = y;
  }
}

void run_rearrangement(Address arguments, int row) {
  const Rearrangement op = RearrangementPointer(arguments).at[0];
  Floats result = row_of(op.result, row);
  for (int index = 0; index < op.count; ++index) {
    const Piece piece = Pieces(op.pieces).at[index];
    Floats from = row_of(piece.from, row);
    for (int i = thread(); i < piece.from.width; i += threads) result.at[piece.to + i] = from.at[i];
  }
}
