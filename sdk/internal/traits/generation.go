package traits

// Unanswered says why a foreign peer that is running may never answer a device with
// this stack of providers, and what mends that. It is empty if no reason is known.
//
// Before libfabric 1.18 tcp's RDM endpoint was ofi_rxm's, which turns the later one's
// connections down. The provider reports no more of that than of an absent peer.
func Unanswered(layers string) string {
	if layers != "tcp" && layers != "net" {
		return ""
	}
	return `it may run another generation of the tcp provider, as libfabric does before 1.18; then set providers = ["other:tcp;ofi_rxm"]`
}
