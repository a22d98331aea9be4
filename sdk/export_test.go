package sdk

import "github.com/weft-fabric/weft/sdk/internal/connect"

// FillBacklog takes all but one of the places for peers that wait for Accept.
func (l *Listener) FillBacklog() bool { return l.listener.Reserve(connect.MaxBacklog - 1) }
