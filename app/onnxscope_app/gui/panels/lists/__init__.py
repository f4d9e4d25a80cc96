"""The tabs at the bottom that list things: suspects, breakpoints, the call stack and edits."""
