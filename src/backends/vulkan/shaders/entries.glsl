// A Product's entries.

POINTER(ProductPointer, Product, 8);
layout(buffer_reference, std430, buffer_reference_align = 4) buffer Groups { Group at[]; };

int matrix_of(Product op, int entry) {
  if (op.choices.width == 0) return 0;
  return clamp(int(row_of(op.choices, entry / op.entries_in_row).at[entry % op.entries_in_row]), 0,
               op.all_matrices - 1);
}

Groups groups_of(Product op) { return Groups(after(push.scratch, 1, op.groups_offset)); }
Integers sorted_entries(Product op) { return Integers(after(push.scratch, 1, op.sorted_offset)); }
