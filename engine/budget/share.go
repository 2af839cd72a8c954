package budget

// Share divides something scarce among users, so that neither one of them nor a few can take it all.
type Share struct {
	// Each is the most that one user may hold, and All the most that they may hold together.
	Each, All int
	// Few is how many a user may have of the last quarter, which is kept for those who hold little.
	Few int
}

// Admits reports whether a user who holds so many may take one more, while all users hold total.
func (s Share) Admits(held, total int) bool {
	return held < s.Each && total < s.All && (total < s.All-s.All/4 || held < s.Few)
}
