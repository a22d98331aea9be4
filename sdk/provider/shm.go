package provider

import (
	"errors"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/internal/device/shm"
	"github.com/weft-fabric/weft/sdk/internal/topology"
)

// discoverSHM describes Weft's own device, which needs no libfabric.
func discoverSHM(endpoint config.Endpoint) ([]Device, error) {
	if endpoint == config.EndpointMsg {
		return nil, errors.New("the provider has no FI_EP_MSG endpoint")
	}
	if _, err := shm.Scope(); err != nil {
		return nil, err
	}
	return []Device{{
		Provider: config.SHM, Endpoint: endpoint, Name: "shm", Fabric: "shm", Layers: "shm", NUMANode: int(topology.NoNode),
		MaxTransfer: shm.MaxTransfer, InjectSize: shm.MaxMessage, TransmitDepth: shm.Depth, ReceiveDepth: shm.Depth,
	}}, nil
}
