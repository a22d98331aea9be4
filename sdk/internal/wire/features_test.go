package wire

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFeaturesKeepTheirNames(t *testing.T) {
	text, err := json.Marshal(Supported)
	require.NoError(t, err)
	assert.JSONEq(t, `["pings","free-announcements","draining","fencing","proofs","detaching","reports","confirming","serving","widening","placing","reopening","gpu-sharing","renumbering"]`, string(text))
}

func TestUnknownFeaturesArePassedOver(t *testing.T) {
	for text, want := range map[string]Features{
		`{}`:                0,
		`{"features":null}`: 0,
		`{"features":["telepathy","fencing","pings","pings"]}`: Fencing | Pings,
	} {
		var party Party
		require.NoError(t, json.Unmarshal([]byte(text), &party), text)
		assert.Equal(t, want, party.Features, text)
	}
	assert.Error(t, json.Unmarshal([]byte(`{"features":3}`), new(Party)))
}
