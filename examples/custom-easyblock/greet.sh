#!/bin/sh
echo "Hello from greet $(cat "$EBROOTGREET/VERSION")"
