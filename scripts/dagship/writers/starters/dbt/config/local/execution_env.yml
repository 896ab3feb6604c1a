type: bash
