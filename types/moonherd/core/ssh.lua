---@meta moonherd.core.ssh

---@class moonherd.core.ssh
---@field patched boolean? Whether libssh2 is our own build, which saves round trips.
local ssh = {}

---One connection. No method waits for the host. A step of the login gives nothing until it has an
---outcome: repeat it, with the same arguments, when the watcher is called, unless there is a `failure`.
---@class moonherd.SshSession: moonherd.Watchable
local Session = {}

---@param address string Numeric.
---@param port string
function Session:dial(address, port) end

---@param fd integer A connected socket, which the session will close.
function Session:adopt(fd) end

---@param jump moonherd.SshSession
---@param request string What a "direct-tcpip" channel is opened with.
function Session:tunnel(jump, request) end

---@return boolean? connected
function Session:connected() end

---@return string? why Once it has failed or been closed.
function Session:failure() end

---@return boolean lent Whether a worker has it. In the login, the watcher is called on its return.
function Session:lent() end

---@param kind "kex"|"host_key"|"cipher"|"mac"
---@param names string Separated by commas. Unknown ones are dropped.
---@return boolean any_known
function Session:prefer(kind, names) end

---@param wholly boolean? Also wait until the host has agreed to a login.
---@return boolean? agreed False if there is no algorithm in common.
function Session:handshake(wholly) end

---@return string? blob
function Session:host_key() end

---What an agent's `session-bind@openssh.com` begins with, at any time after `handshake`.
---@return string? binding The first exchange's host key, session id and signature, as SSH strings.
---@return string? why There is none. There never is unless libssh2 is `patched`.
function Session:binding() end

---@param user string
---@return string|true|nil methods true if the host needs no proof.
function Session:methods(user) end

---@param user string
---@param password string
---@return boolean? accepted
function Session:password(user, password) end

---@param user string
---@param password string
---@return boolean? accepted
function Session:interactive(user, password) end

---@param user string
---@param blob string
---@param at_once boolean? Sign without asking whether the key would do.
---@param signature string|false|nil false gives up on the key.
---@return boolean|string|nil outcome Whether it was accepted, or what is to be signed.
function Session:public_key(user, blob, at_once, signature) end

---Signs what `public_key` has given.
---@param key moonherd.SshKey
---@param digest "SHA1"|"SHA256"|"SHA384"|"SHA512"|nil
---@return string|false|nil signature
function Session:sign(key, digest) end

---Ends the login, and begins to serve channels.
---@param keepalive_seconds integer 0 for none.
---@param keepalive_count integer
---@param forward_agent any
---@param env string For each program: names and values in turn, each followed by a NUL.
function Session:start(keepalive_seconds, keepalive_count, forward_agent, env) end

---@param command string
---@param tty boolean?
---@return moonherd.Stream
function Session:exec(command, tty) end

---@return moonherd.Stream? stream A connection that the host has made to the forwarded agent.
function Session:accept() end

---Reads what has come, without the loop.
---@return boolean
function Session:alive() end

function Session:close() end

---@return moonherd.SshSession
function ssh.session() end

---Work on the thread pool.
---@class moonherd.SshJob: moonherd.Watchable
local Job = {}

---@return boolean? ok nil while it runs.
---@return string result Or why there is none.
function Job:result() end

---@param family 0|4|6
---@param host string
---@return moonherd.SshJob job Its result has a NUL after each address.
function ssh.resolve(family, host) end

---Decrypts the private section of an OpenSSH key file.
---@param rounds integer
---@param cipher string OpenSSL's name for it.
---@param passphrase string
---@param salt string
---@param section string
---@return moonherd.SshJob
function ssh.decrypt(rounds, cipher, passphrase, salt, section) end

---@class moonherd.SshKey
local Key = {}

---@return string type OpenSSL's name for it.
---@return string first RSA's exponent, or the public point.
---@return string second RSA's modulus, or the curve's name.
function Key:public() end

---@param text string
---@param passphrase string?
---@return moonherd.SshKey?
function ssh.key_from_pem(text, passphrase) end

---@param type "RSA"|"EC"|"ED25519"
---@param ... string n, e, d, iqmp, p and q; the curve, the point and the secret; or the seed.
---@return moonherd.SshKey?
function ssh.key_from_parts(type, ...) end

---@param bytes string
---@return string digest For the `%C` of ssh_config.
function ssh.sha1(bytes) end

---@param salt string
---@param name string
---@return string hash As known_hosts has it.
function ssh.hash_host(salt, name) end

---@param records string Of a salt and a hash each.
---@param name string
---@param after integer How many to skip.
---@return integer? index Of the first that is this name's.
function ssh.find_hashed(records, name, after) end

return ssh
