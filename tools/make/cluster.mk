# The etcd that the tests of sdk/cluster start.
.PHONY: cluster-deps

cluster-deps:
	@sdk/cluster/install-etcd.sh >/dev/null

test-deps: cluster-deps
