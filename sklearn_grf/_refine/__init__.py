"""What `refine=True` adds to the classic forest. doc/refinement.md has the formulas."""
