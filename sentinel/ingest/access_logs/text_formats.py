"""The text formats that are known without being told, in the order in which they are tried.

They are spelled as for nginx's `log_format`. `$text` is anything, `$number` a whole number, `$time` any time without a
space, and every unknown name a word. A line may have more fields after those of its format.
"""

from sentinel.common.log_format import nginx_format, w3c_formats

_COMMON = '[$time_local] "$request" $status $body_bytes_sent'
_COMBINED = _COMMON + ' "$http_referer" "$http_user_agent"'
_BALANCER = '$name $remote_addr:$port $target $wait $wait $wait $status $answer $number $bytes_sent "$request"'
_S3 = '$owner $bucket [$time_local] $remote_addr $requester $id $operation $key "$request" $status $error $bytes_sent'
_PROXY_MANAGER = '$status - $request_method $scheme $host "$request_uri" [Client $remote_addr] [Length $bytes_sent]'
_ENVOY = '$number $bytes_sent $number $wait "$http_x_forwarded_for" "$http_user_agent"'

_SERVERS = [
    # nginx, Apache, ingress-nginx, Traefik, Varnish and many more
    f"$remote_addr - $remote_user {_COMBINED}",
    f"$remote_addr - $remote_user {_COMMON}",
    # with the host before the request, and with a quoted status, as many guides to nginx have them
    f"$remote_addr - $remote_user {_COMBINED.replace(']', '] $host')}",
    f"$remote_addr - $remote_user {_COMBINED}".replace("$status", '"$status"'),
    # Apache's ssl_request_log, and Cloud Foundry's router
    '[$time_local] $remote_addr $protocol $cipher "$request" $body_bytes_sent',
    '$host - [$time] "$request" $status $number $bytes_sent "$http_referer" "$http_user_agent" "$peer" "$target" '
    'x_forwarded_for:"$remote_addr"',
    # Uvicorn, whose time is in the prefix
    'INFO: $remote_addr:$port - "$request" $status',
    # Gin
    '[GIN] $time - $time | $status | $text | $remote_addr | $request_method "$request_uri"',
    # uWSGI
    "[pid: $text] $remote_addr ($user) {$text} [$time] $request_method $request_uri => generated $bytes_sent bytes "
    "$text (HTTP/$version $status)",
    # AWS: application and classic load balancers, and S3
    f'$type $time {_BALANCER} "$http_user_agent"',
    f'$time {_BALANCER} "$http_user_agent"',
    f"$time {_BALANCER}",
    f'{_S3} $size $wait $wait "$http_referer" "$http_user_agent"',
    _S3,
    # HAProxy's `option httplog`
    '$remote_addr:$port [$time] $frontend $backend $timers $status $bytes_sent $text "$request"',
    # Nginx Proxy Manager
    f'[$time_local] $cache $answer {_PROXY_MANAGER} $text] "$http_user_agent" "$http_referer"',
    f'[$time_local] {_PROXY_MANAGER} $text] "$http_user_agent" "$http_referer"',
    # Istio, and Envoy's default
    f'[$time] "$request" $status $flags $details $end "$failure" {_ENVOY} "$id" "$host" "$upstream" $cluster $from $to '
    "$remote_addr",
    f'[$time] "$request" $status $flags {_ENVOY}',
    # CloudFront's real-time log, with all fields
    "$msec\t$remote_addr\t$wait\t$status\t$bytes_sent\t$request_method\t$scheme\t$host\t$request_uri\t$number\t$edge\t"
    "$id\t$host\t$wait\t$protocol\t$family\t$http_user_agent\t$http_referer\t",
    # Squid
    "$msec $number $remote_addr $result/$status $bytes_sent $request_method $request_uri",
    # Bunny
    "$cache|$status|$msec|$bytes_sent|$number|$remote_addr|$http_referer|$request_uri|$edge|"
    "$http_user_agent|$id|$country",
    # Heroku's router, whose time is in the prefix
    'at=$text method=$request_method path="$request_uri" $text '
    'fwd="$remote_addr" $text status=$status bytes=$bytes_sent',
]
# The usual fields, for when a log's own `#Fields` line was not seen.
_IIS = (
    "#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) cs(Referer) "
    "sc-status sc-substatus sc-win32-status time-taken"
)
_APP_SERVICE = (
    "#Fields: date time s-sitename cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) "
    "cs(Cookie) cs(Referer) cs-host sc-status sc-substatus sc-win32-status sc-bytes cs-bytes time-taken"
)
_CLOUDFRONT = (
    "$time_utc\t$time_utc\t$edge\t$bytes_sent\t$remote_addr\t$request_method\t$host\t$uri\t$status\t$http_referer\t"
    "$http_user_agent\t$args\t"
)
_PREFIXES = [
    # syslog by RFC 5424, with structured data or without, and as Heroku sends it
    "<$number>1 $time $host $program $process $id [$text] $message",
    "<$number>1 $time $host $program $process $id - $message",
    "<$number>1 $time $host $program $process $id $message",
    # syslog by RFC 3164, and in files
    "<$number>$month $number $number:$number:$number $host $program: $message",
    "<$number>$month $number $number:$number:$number $program: $message",
    "$month $number $number:$number:$number $host $program: $message",
    # Caddy's console format
    "$time_utc $time_utc\t$level\t$logger\thandled request\t$message",
    "$time\t$level\t$logger\thandled request\t$message",
    # Ruby's logger
    "$level, [$time #$process] $severity -- $text: $message",
    # Kubernetes' container logs
    "$time stdout F $message",
    "$time stderr F $message",
    # syslog with exact times, `heroku logs`, `docker logs --timestamps`, Compose, and `kubectl logs --prefix`
    "$time $program[$process]: $message",
    "$time $host $program: $message",
    "$time $message",
    "$service | $message",
    "[pod/$name] $message",
]
# With a virtual host, or whatever else, in front; and with an identity from identd.
_LOOSE = [
    f"{client} {rest}"
    for client in ("$text $remote_addr - $remote_user", "$remote_addr $identity $user", "$text $remote_addr $id $user")
    for rest in (_COMBINED, _COMMON)
]

KNOWN_BESIDE_A_HEADER = tuple(map(nginx_format, _SERVERS + _PREFIXES + _LOOSE))
KNOWN = (
    *KNOWN_BESIDE_A_HEADER[: len(_SERVERS)],
    nginx_format(_CLOUDFRONT),
    w3c_formats(_IIS)[1],
    w3c_formats(_APP_SERVICE)[1],
    *KNOWN_BESIDE_A_HEADER[len(_SERVERS) :],
)
