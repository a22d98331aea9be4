package table

// Glossary says what parameters mean, by their Go names. The first meaning that matches wins.
type Glossary map[string][]Meaning

// Meaning describes a parameter of some functions, or of any if it names none.
type Meaning struct {
	Text      string
	Functions Patterns
}

// Describe returns the meaning of a function's parameter, or "".
func (g Glossary) Describe(function, parameter string) string {
	for _, m := range g[parameter] {
		if m.Functions == nil || m.Functions.Match(function) {
			return m.Text
		}
	}
	return ""
}

func means(text string, functions ...string) Meaning { return Meaning{text, functions} }

// handle describes a parameter that the openers fill, and that other functions take.
func handle(object string, openers ...string) []Meaning {
	return []Meaning{means("receives the new "+object, openers...), means("the " + object)}
}

var (
	atomics     = Patterns{"fi_*atomic*"}
	vectored    = Patterns{"fi_*sendv", "fi_*recvv", "fi_readv", "fi_writev", "fi_*atomicv", "fi_mr_regv", "fi_mr_refresh"}
	collectives = Patterns{"fi_all*", "fi_barrier*", "fi_broadcast", "fi_gather", "fi_reduce*", "fi_scatter"}
	operations  = append(Patterns{"fi_*send*", "fi_*recv", "fi_*recvv", "fi_read*", "fi_write*", "fi_*atomic*", "fi_join*"}, collectives...)
)

var libfabricParameters = Glossary{
	"acs": {means("the access to allow: FI_SEND, FI_RECV, FI_READ, FI_WRITE, FI_REMOTE_READ, FI_REMOTE_WRITE")},
	"addr": {
		means("where in the peer's region: a virtual address under FI_MR_VIRT_ADDR, and otherwise an offset", "fi_*atomic*", "fi_read*", "fi_*write*"),
		means("count addresses, in the domain's address format", "fi_av_insert"),
		means("receives the address", "fi_av_lookup", "fi_getname", "fi_getpeer"),
		means("an entry of the address vector", "fi_av_lookup_auth_key", "fi_av_set_*"),
		means("an address, in the domain's address format"),
	},
	"addrlen":  {means("the size of addr in bytes", "fi_setname"), means("the room in addr; receives the address's whole size")},
	"aliasEp":  {means("receives the alias")},
	"aliasFid": {means("receives the alias")},
	"arg":      {means("what the command takes or fills")},
	"attr": {
		means("receives the limits", "fi_query_atomic"),
		means("the operation and datatype to ask about; receives the limits", "fi_query_collective"),
		means("the memory to register, and how", "fi_mr_regattr"),
		means("the FabricAttr of an Info from Getinfo", "fi_fabric"),
		means("the attributes of the new object"),
	},
	"attrLen":     {means("the size of attr in bytes")},
	"authKey":     {means("receives the key", "fi_av_lookup_auth_key"), means("the authorization key")},
	"authKeySize": {means("the room in authKey; receives the key's size", "fi_av_lookup_auth_key"), means("the size of authKey in bytes")},
	"av":          handle("address vector", "fi_av_open"),
	"baseAddr":    {means("receives the region's base address", "fi_mr_raw_attr"), means("the base address that the peer's MrRawAttr gave")},
	"bfid":        {means("the object to bind to it")},
	"buf": {
		means("receives the error entry", "fi_?q_readerr"),
		means("receives the text", "fi_av_straddr", "fi_?q_strerror", "fi_tostr_r"),
		means("receives the entries, in the queue's format", "fi_cq_*"),
		means("the event's entry", "fi_eq_write"),
		means("receives the event's entry", "fi_eq_*"),
		means("the memory to register", "fi_mr_reg"),
		means("the data, which may be reused as soon as the call returns", "fi_*inject*"),
		means("receives the data; the provider uses it until the operation completes", "fi_read", "fi_*recv"),
		means("the root's data, which the others receive here; the provider uses it until the operation completes", "fi_broadcast"),
		means("the local data; the provider uses it until the operation completes"),
	},
	"callback":     {means("the C function to call on the event")},
	"cntr":         handle("counter", "fi_cntr_open"),
	"coll":         {means("the collective to ask about")},
	"collAddr":     {means("receives the set's collective address", "fi_av_set_addr"), means("the group's collective address")},
	"command":      {means("what to do, such as FI_GETWAIT")},
	"compare":      {means("the values to compare the target's with")},
	"compareCount": {means("the number of entries in comparev")},
	"compareDesc":  {means("the descriptor of each buffer of values to compare")},
	"comparev":     {means("the buffers of values to compare the target's with")},
	"cond":         {means("what to wait for, if the queue has a wait condition; else nil")},
	"context": {
		means("the context of the operation to cancel", "fi_cancel"),
		means("receives the contexts of the objects that may have events", "fi_poll"),
		means("comes back in the completion; under the mode FI_CONTEXT or FI_CONTEXT2, it must be a Context or Context2 that the provider may use until then", operations...),
		means("under FI_SYNC_ERR, an array that receives each address's status; else the caller's own value", "fi_av_insert*"),
		means("what the interface of that name asks for", "fi_open_ops", "fi_set_ops"),
		means("is passed to the callback", "fi_profile_register_callback"),
		means("the caller's own value, which the new object keeps"),
	},
	"count": {
		means("receives the most elements that one operation takes", "fi_*atomicvalid"),
		means("receives the number of variables", "fi_getparams"),
		means("the room in the list; receives the number of entries", "fi_profile_query_*"),
		means("the room in context", "fi_poll"),
		means("the number of fids", "fi_trywait"),
		means("the number of addresses", "fi_av_*"),
		means("the most entries to read", "fi_cq_*"),
		means("the number of entries in iov", vectored...),
		means("the number of elements, each of type datatype", append(atomics, collectives...)...),
	},
	"cq": handle("completion queue", "fi_cq_open"),
	"data": {
		means("receives the value", "fi_profile_read_u64"),
		means("points to the value to describe", "fi_tostr*"),
		means("goes into the peer's completion, as far as the domain's CqDataSize allows"),
	},
	"datatype":    {means("what data points to", "fi_tostr*"), means("the type of the elements")},
	"desc":        {means("a descriptor for each entry of iov, from MrDesc", vectored...), means("the descriptor of buf, from MrDesc; needed under FI_MR_LOCAL, and for a device's memory")},
	"destAddr":    {means("the peer's entry in the address vector; a connected endpoint ignores it")},
	"deviceIndex": {means("the device's index within its driver")},
	"domain":      handle("domain", "fi_domain", "fi_domain2"),
	"driverIndex": {means("the Level Zero driver's index")},
	"dscp":        {means("a differentiated services code point")},
	"dst":         {means("the first set, which receives the result")},
	"ep":          handle("endpoint", "fi_endpoint*"),
	"eq":          handle("event queue", "fi_eq_open"),
	"errData":     {means("the error entry's ErrData")},
	"errnum":      {means("an error's number, without its minus sign")},
	"event":       {means("the kind of event", "fi_eq_write"), means("receives the kind of event")},
	"eventFid":    {means("a completion queue or a counter")},
	"eventId":     {means("an event's ID, from ProfileQueryEvents")},
	"eventlist":   {means("receives the events' descriptions")},
	"expfid":      {means("receives the exported object", "fi_export_fid"), means("an object that another provider exported")},
	"fabric":      handle("fabric", "fi_fabric*"),
	"fiAddr": {
		means("receives the new entry for each that is inserted", "fi_av_insert*"),
		means("count entries to remove", "fi_av_remove"),
		means("an entry of the address vector"),
	},
	"fid":  {means("receives the new object", "fi_open"), means("the object, as in &ep.Fid")},
	"fids": {means("the queues and counters that the caller is about to block on")},
	"flags": {
		means("FI_SOURCE if node and service are local, FI_NUMERICHOST, FI_PROV_ATTR_ONLY, or 0", "fi_getinfo"),
		means("what the bound object is for; the manual page has the bits for each kind", "fi_*_bind"),
		means("how to do this one operation, in place of the endpoint's OpFlags", "fi_*msg"),
		means("0, or the bits that the manual page gives for this call"),
	},
	"groupId": {means("the peer group")},
	"handle":  {means("the Handle of the connection request's Info")},
	"hints":   {means("what the results must support, or nil for all")},
	"idx":     {means("which of the scalable endpoint's contexts")},
	"ignore":  {means("the bits of the tag that need not match")},
	"info": {
		means("receives the list of results, which Freeinfo frees", "fi_getinfo"),
		means("the entry to copy, without those that follow it", "fi_dupinfo"),
		means("the list to free", "fi_freeinfo"),
		means("an entry from Getinfo, or for an endpoint that accepts, from the connection request"),
	},
	"iov": {means("the ranges of memory", "fi_mr_*"), means("the local buffers; the provider uses them until the operation completes")},
	"key": {
		means("receives the key to use in operations", "fi_mr_map_raw"),
		means("a key from MrMapRaw", "fi_mr_unmap_key"),
		means("the key of the peer's region"),
	},
	"keySize":      {means("the room in rawKey; receives the key's size", "fi_mr_raw_attr"), means("the size of rawKey in bytes")},
	"len":          {means("the room in buf; receives the text's whole size", "fi_av_straddr"), means("the size of buf in bytes")},
	"level":        {means("the message's severity", "fi_log_*"), means("the option's level, such as FI_OPT_ENDPOINT")},
	"logFid":       {means("the functions that are to take the log")},
	"major":        {means("the 1 of 1.17")},
	"mc":           handle("multicast or collective group", "fi_join*"),
	"minor":        {means("the 17 of 1.17")},
	"mr":           handle("memory region", "fi_mr_reg*"),
	"msg":          {means("the operation's buffers, peer and context; the provider uses the buffers until it completes")},
	"name":         {means("which value", "fi_?et_val"), means("the name of the interface")},
	"node":         {means("the first of the hosts", "fi_av_insertsym"), means("a host's name or address")},
	"nodecnt":      {means("the number of consecutive hosts")},
	"offset":       {means("reserved; pass 0")},
	"op":           {means("the operation on each element")},
	"ops":          {means("receives the interface's functions", "fi_open_ops"), means("the functions for the provider to use")},
	"optlen":       {means("the room in optval; receives the value's size", "fi_getopt"), means("the size of optval in bytes")},
	"optname":      {means("the option, such as FI_OPT_MIN_MULTI_RECV")},
	"optval":       {means("receives the value", "fi_getopt"), means("points to the value")},
	"param":        {means("data for the other side's event, or nil")},
	"paramName":    {means("the variable's name, without FI_ and the provider's name")},
	"paramlen":     {means("the size of param in bytes; FI_OPT_CM_DATA_SIZE is the most")},
	"params":       {means("receives the variables, which Freeparams frees", "fi_getparams"), means("what Getparams gave")},
	"payloadId":    {means("the kind of payload")},
	"pep":          handle("passive endpoint", "fi_passive_ep"),
	"pollset":      handle("poll set", "fi_poll_open"),
	"profFid":      handle("profile", "fi_profile_open"),
	"prov":         {means("the provider that would log")},
	"provErrno":    {means("the error entry's ProvErrno")},
	"provider":     {means("the provider that defined the variable, or nil for libfabric itself")},
	"rawKey":       {means("receives the raw key", "fi_mr_raw_attr"), means("the raw key that the peer's MrRawAttr gave")},
	"requestedKey": {means("the key that the region is to have; ignored under FI_MR_PROV_KEY")},
	"result":       {means("receives the target's values from before the operation", atomics...), means("receives the result")},
	"resultCount":  {means("the number of entries in resultv")},
	"resultDesc":   {means("the descriptor of each buffer for results")},
	"resultv":      {means("the buffers that receive the target's values from before the operation")},
	"rootAddr":     {means("the member that is the root")},
	"rxCtxBits":    {means("the RxCtxBits that the address vector was opened with")},
	"rxEp":         {means("receives the new receive context")},
	"rxIndex":      {means("which of the peer's receive contexts")},
	"sep":          handle("scalable endpoint", "fi_scalable_ep"),
	"service":      {means("the first of the ports", "fi_av_insertsym"), means("a port's name or number")},
	"set":          handle("set of addresses", "fi_av_set"),
	"showtime":     {means("when the message may next be logged; the call moves it on")},
	"src":          {means("the second set")},
	"srcAddr": {
		means("receives each entry's source, given FI_SOURCE", "fi_cq_*"),
		means("the peer's entry in the address vector; a connected endpoint ignores it", "fi_read*"),
		means("the one peer to receive from, given FI_DIRECTED_RECV; FI_ADDR_UNSPEC for any"),
	},
	"stx":       {means("receives the new shared transmit context")},
	"subsys":    {means("the part of libfabric that would log")},
	"svccnt":    {means("the number of consecutive ports on each host")},
	"tag":       {means("the MPI tag", "fi_tag_mpi"), means("the tag to match", "fi_trecv*"), means("the message's tag")},
	"tclass":    {means("a traffic class from TcDscpSet")},
	"threshold": {means("the count to wait for")},
	"timeout":   {means("the longest wait in milliseconds, or a negative number for no limit")},
	"txEp":      {means("receives the new transmit context")},
	"userId":    {means("what completions are to give as that entry's source")},
	"v1":        {means("the version on the left of the comparison")},
	"v2":        {means("the version on its right")},
	"val":       {means("receives the value", "fi_get_val"), means("points to the value")},
	"value":     {means("the amount to add", "fi_cntr_add*"), means("the new count", "fi_cntr_set*"), means("receives the value", "fi_param_get*")},
	"varId":     {means("a variable's ID, from ProfileQueryVars")},
	"varlist":   {means("receives the variables' descriptions")},
	"version":   {means("a version from FI_VERSION", "FI_M*"), means("the API version that the caller is written for, such as APIVersion()")},
	"waitset":   handle("wait set", "fi_wait_open"),
}
