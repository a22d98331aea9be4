package simulation

import "testing"

// On verbs a completion says only that the owner's device has a write, and another link can overtake its bytes.
func TestNothingOvertakesAWriteOverAnotherLink(t *testing.T) {
	atEveryPhase(t, func(p *plan) {
		p.Rails, p.jobs = 2, jobs
		p.profile.LateWrites, p.profile.WritesPerLink, p.profile.Gathers = false, true, false
	}, randomWork)
}
