"""How this target does each primitive. Layouts, packing and kernels are chosen here."""
