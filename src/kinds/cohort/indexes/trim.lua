-- Returns 1 if more of the history may be due to go.
return trim() and 1 or 0
