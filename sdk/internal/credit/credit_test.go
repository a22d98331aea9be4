package credit

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestASenderThatIgnoresTheLimitIsCaught(t *testing.T) {
	for name, test := range map[string]struct {
		limit         Amount
		size, allowed int
	}{
		"messages":       {Amount{3, MinBytes}, 0, 3},
		"bytes":          {Amount{100, MinBytes}, MinBytes / 8, 8},
		"large messages": {Amount{100, MinBytes}, 1 << 40, 4},
	} {
		inbox := Inbox{Limit: test.limit}
		for range test.allowed {
			require.NoError(t, inbox.Arrive(Load{Held: test.size}, false), name)
		}
		assert.ErrorContains(t, inbox.Arrive(Load{Held: test.size}, false), "without credit", name)
	}
	inbox := Inbox{Limit: Amount{3, MinBytes}}
	assert.ErrorContains(t, inbox.Arrive(Load{}, true), "unasked")
}

func TestARefundOfMoreThanWasSpentIsIgnored(t *testing.T) {
	outbox := Outbox[int]{Limit: Amount{1, MinBytes}}
	require.True(t, outbox.Spend(Load{Held: 10}))
	assert.False(t, outbox.Refund(Amount{2, 10}))
	assert.False(t, outbox.Spend(Load{Held: 10}))
	assert.True(t, outbox.Refund(Amount{1, 10}))
	assert.False(t, outbox.Refund(Amount{1, 10}), "a repeated total")
	assert.True(t, outbox.Spend(Load{Held: 10}))
}

func TestValidLimit(t *testing.T) {
	for limit, valid := range map[Amount]bool{
		{1, MinBytes}: true, {MaxMessages, MaxBytes}: true,
		{0, MinBytes}: false, {MaxMessages + 1, MinBytes}: false, {1, MinBytes - 1}: false, {1, MaxBytes + 1}: false,
	} {
		assert.Equal(t, valid, limit.ValidLimit(), "%+v", limit)
	}
}
