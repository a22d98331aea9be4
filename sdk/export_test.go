package sdk

// FillBacklog takes all but one of the places for peers that wait for Accept.
func (l *Listener) FillBacklog() bool { return l.reserve(maxBacklogPeers - 1) }
